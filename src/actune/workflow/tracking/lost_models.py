"""Noticing that the address of a logged model leads nowhere, as after mlflow.db was deleted."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing

from actune.workflow.results.workspace import Workspace
from actune.workflow.tracking.moving import DATABASE


def lost_model_advice(workspace: Workspace) -> Iterator[str]:
    """A server is not asked, since it may take long to answer."""
    if os.environ.get("MLFLOW_TRACKING_URI"):
        return
    for job in workspace.jobs.values():
        address = (workspace.manifest(job) or {}).get("mlflow", {}).get("model_uri") if job.stage == "export" else None
        if address and not _is_logged(address.removeprefix("models:/")):
            yield (
                f"Warning: {DATABASE} does not hold {address}, the model_uri in {job.folder / 'manifest.json'}. The "
                f"model in that folder is whole. `actune run {job.name} --force` logs it again."
            )


def _is_logged(model: str) -> bool:
    if not DATABASE.exists():
        return False
    try:
        with closing(sqlite3.connect(DATABASE)) as database:
            query = "SELECT 1 FROM logged_models WHERE model_id = ? AND lifecycle_stage != 'deleted'"
            return bool(database.execute(query, [model]).fetchone())
    except sqlite3.Error as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
