"""New workspaces."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from actune.errors import ActuneError
from actune.workflow.scaffold.code_record import record_code
from actune.workflow.scaffold.files import CODE_RECORD, COPIED, add_ignored, shipped_files, write_file, write_record

ALSO_WRITTEN = ("params.yaml", ".gitignore", ".git", ".dvc", ".dvcignore")


def check_vacant(root: Path) -> None:
    if root.exists() and not root.is_dir():
        raise ActuneError(f"{root} is a file, not a folder.")
    if clashes := [name for name in (*COPIED, "params.yaml") if (root / name).exists()]:
        raise ActuneError(f"{root} already has {', '.join(clashes)}. Choose another folder; nothing was changed.")
    if not shutil.which("git"):
        raise ActuneError("DVC needs git, and it is not installed.")


def create_workspace(root: Path, params: str) -> None:
    check_vacant(root)
    with _undone_on_failure(root):
        root.mkdir(parents=True, exist_ok=True)
        for name, content in shipped_files().items():
            write_file(root, name, content)
        write_record(root)
        (root / "params.yaml").write_text(params, encoding="utf-8")
        (root / CODE_RECORD).touch()
        record_code(root)
        add_ignored(root)
        _set_up_git_and_dvc(root)
    _commit_if_first(root)


@contextmanager
def _undone_on_failure(root: Path) -> Iterator[None]:
    new_folders = [folder for folder in [root.resolve(), *root.resolve().parents] if not folder.exists()]
    new = [root / name for name in (*COPIED, *ALSO_WRITTEN) if not os.path.lexists(root / name)]
    ignored = root / ".gitignore"
    ignored_before = ignored.read_bytes() if ignored.is_file() else None
    try:
        yield
    except BaseException:
        for path in new:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        if ignored_before is not None:
            ignored.write_bytes(ignored_before)
        for folder in new_folders:
            with suppress(OSError):
                folder.rmdir()
        raise


def _set_up_git_and_dvc(root: Path) -> None:
    commands = [] if (root / ".git").exists() else ["git init --quiet"]
    commands += [] if (root / ".dvc").exists() else ["dvc init"]
    environment = os.environ | {"DVC_NO_ANALYTICS": "1"}
    for command in [*commands, "dvc config core.analytics false"]:
        as_module = [sys.executable, "-m"] if command.startswith("dvc") else []
        done = subprocess.run([*as_module, *command.split()], cwd=root, env=environment, capture_output=True, text=True)
        if done.returncode:
            cause = (done.stderr or done.stdout).strip()
            advice = "\nAdd the lines `!.dvc` and `!.dvcignore` to .gitignore." if "ignored" in cause else ""
            raise ActuneError(f"`{command}` failed in {root}, so no workspace was made:\n{cause}{advice}")


def _commit_if_first(root: Path) -> None:
    """`dvc exp run` needs a commit. A repository with a history is the user's to commit to."""

    def git(*arguments: str) -> bool:
        return subprocess.run(["git", *arguments], cwd=root, capture_output=True).returncode == 0

    if not git("rev-parse", "HEAD"):
        files = [*COPIED, "params.yaml", ".gitignore", ".dvc", ".dvcignore"]
        author = [] if git("config", "user.email") else ["-c", "user.name=actune", "-c", "user.email=actune@localhost"]
        git("add", "--force", ".gitignore")  # which may ignore itself
        git("add", *files)
        git(*author, "commit", "--message", "Create an actune workspace", "--", *files)
