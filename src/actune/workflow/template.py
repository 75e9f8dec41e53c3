"""New workspaces, and presets."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from actune.errors import ActuneError, unknown
from actune.workflow.hashing import digest, write_whole
from actune.workflow.sources import PACKAGE, all_modules, code_hashes

# A wheel carries the workspace's files; a checkout is a workspace itself.
TEMPLATE = PACKAGE / "_workspace" if (PACKAGE / "_workspace").is_dir() else PACKAGE.parents[1]
COPIED = ("Snakefile", "dvc.yaml", "pipeline", "profiles")
CODE_RECORD = Path("pipeline/code.txt")


def preset_text(name: str) -> str:
    presets = {path.stem: path for path in (TEMPLATE / "pipeline" / "presets").glob("*.yaml")}
    presets |= {path.stem: path for path in Path("pipeline/presets").glob("*.yaml")}
    if name not in presets:
        raise ActuneError(unknown("preset", name, presets))
    return presets[name].read_text(encoding="utf-8")


def apply_preset(name: str) -> Path | None:
    """Writes the preset into params.yaml. Returns where the old file went, if it was not a preset itself."""
    text, params, backup = preset_text(name), Path("params.yaml"), None
    if not Path("Snakefile").exists():
        raise ActuneError(f"This is not a workspace. Make one with `actune init DIR --preset {name}`.")
    if params.exists() and params.read_bytes() not in [p.read_bytes() for p in Path("pipeline/presets").glob("*.yaml")]:
        backup = Path(f"params.{len(list(Path().glob('params.*.bak'))) + 1}.bak")
        while backup.exists():
            backup = backup.with_suffix(".1.bak")
        shutil.copyfile(params, backup)
    write_whole(params, text)
    return backup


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
    for name in COPIED:
        (shutil.copytree if (TEMPLATE / name).is_dir() else shutil.copyfile)(TEMPLATE / name, root / name)
    (root / "pipeline" / "actune").chmod(0o755)
    (root / "params.yaml").write_text(params, encoding="utf-8")
    stages = (root / "dvc.yaml").read_text()
    (root / "dvc.yaml").write_text(stages.replace("code: src/actune", f"code: {CODE_RECORD.as_posix()}"))
    (root / CODE_RECORD).touch()
    record_code(root)
    with (root / ".gitignore").open("a") as ignored:
        ignored.write("\n" + (TEMPLATE / "pipeline" / "gitignore").read_text())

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


def record_code(root: Path = Path()) -> None:
    """DVC sees only the workspace, so there a file stands in for the installed source."""
    record, text = root / CODE_RECORD, digest(code_hashes(*all_modules())) + "\n"
    if record.exists() and record.read_text() != text:
        write_whole(record, text)
