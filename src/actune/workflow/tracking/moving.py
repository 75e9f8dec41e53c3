"""MLflow's database holds absolute paths, and has no call to change them. This follows a workspace that has moved."""

import sqlite3
from contextlib import closing, suppress

from actune.workflow.planning.places import HOME

DATABASE = HOME / "mlflow.db"
PATH_COLUMNS = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "logged_models": ["artifact_location"],
    "model_versions": ["source", "storage_location"],
}


def follow_move() -> None:
    if not DATABASE.exists():
        return
    # A database that is damaged, busy or read-only is reported when a job has something to record.
    with suppress(sqlite3.Error), closing(sqlite3.connect(DATABASE)) as database, database:
        new = f"{HOME.absolute()}/mlruns/"
        for number, location in database.execute("SELECT experiment_id, artifact_location FROM experiments").fetchall():
            old = location.removesuffix(str(number))
            if old.startswith("/") and old.endswith("/mlruns/") and old != new:
                for table, columns in PATH_COLUMNS.items():
                    for column in columns:
                        database.execute(
                            f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                            f"WHERE substr({column}, 1, length(:old)) = :old",
                            {"old": old, "new": new},
                        )
