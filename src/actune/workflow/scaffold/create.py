"""New workspaces."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from actune.errors import ActuneError
from actune.workflow.scaffold.code_record import record_code
from actune.workflow.scaffold.files import CODE_RECORD, COPIED, add_ignored, shipped_files, write_file, write_record


def check_vacant(root: Path) -> None:
    if root.exists() and not root.is_dir():
        raise ActuneError(f"{root} is a file, not a folder.")
    if clashes := [name for name in (*COPIED, "params.yaml") if (root / name).exists()]:
        raise ActuneError(f"{root} already has {', '.join(clashes)}. Choose another folder; nothing was changed.")
    if not shutil.which("git"):
        raise ActuneError("DVC needs git, and it is not installed.")


def create_workspace(root: Path, params: str) -> None:
    check_vacant(root)
    root.mkdir(parents=True, exist_ok=True)
    for name, content in shipped_files().items():
        write_file(root, name, content)
    write_record(root)
    (root / "params.yaml").write_text(params, encoding="utf-8")
    (root / CODE_RECORD).touch()
    record_code(root)
    add_ignored(root)

    dvc = [sys.executable, "-m", "dvc"]
    commands = [] if (root / ".git").exists() else [["git", "init", "--quiet"]]
    commands += [] if (root / ".dvc").exists() else [[*dvc, "init", "--quiet"]]
    commands += [[*dvc, "config", "core.analytics", "false"]]
    for command in commands:
        done = subprocess.run(
            command, cwd=root, env=os.environ | {"DVC_NO_ANALYTICS": "1"}, capture_output=True, text=True
        )
        if done.returncode:
            raise ActuneError(f"`{' '.join(command)}` failed in {root}:\n{done.stderr}")
    _commit_if_first(root)


def _commit_if_first(root: Path) -> None:
    """`dvc exp run` needs a commit. A repository with a history is the user's to commit to."""

    def git(*arguments: str) -> bool:
        return subprocess.run(["git", *arguments], cwd=root, capture_output=True).returncode == 0

    if not git("rev-parse", "HEAD"):
        files = [*COPIED, "params.yaml", ".gitignore", ".dvc", ".dvcignore"]
        author = [] if git("config", "user.email") else ["-c", "user.name=actune", "-c", "user.email=actune@localhost"]
        git("add", *files)
        git(*author, "commit", "--message", "Create an actune workspace", "--", *files)
