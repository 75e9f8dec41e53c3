"""Results that the plan no longer has, such as those of a dropped method."""

import shutil
import subprocess
import sys
from pathlib import Path

from actune.atomic import link_all
from actune.data.datasets.registry import DATASETS
from actune.migrations.workspaces import RETIRED_STAGE
from actune.progress import log
from actune.workflow.planning.places import HOME, SET_ASIDE, from_home, variants_folder
from actune.workflow.planning.stages import STAGES
from actune.workflow.results.manifests import read_manifest
from actune.workflow.results.publishing import rescue_users_files
from actune.workflow.results.workspace import Workspace, job_lock


def unplanned_results(workspace: Workspace, root: Path = Path()) -> list[Path]:
    """Gives the jobs' folders below `root`, as paths from there. Results under another `name` are not this plan's."""
    name, planned = workspace.params.name, {job.folder for job in workspace.jobs.values()}
    patterns = [stage.folder.format(name=name, cell="[!.]*") for stage in STAGES.values() if "{cell}" in stage.folder]
    patterns += [
        f"{variants_folder(name, '*')}/*/[!.]*",
        f"results/{name}/{RETIRED_STAGE}/*",
        f"results/{name}/student",
    ]
    found = (folder.relative_to(root) for pattern in patterns for folder in sorted(root.glob(pattern)))
    return [folder for folder in found if folder not in planned and (read_manifest(root / folder) or {}).get("outputs")]


def all_unplanned(workspace: Workspace) -> list[Path]:
    """Also names those of which only the copy for DVC is left."""
    return sorted({*unplanned_results(workspace), *unplanned_results(workspace, SET_ASIDE)})


def bytes_in(folder: Path) -> int:
    place = folder if folder.exists() else SET_ASIDE / folder
    return sum(file.stat().st_size for file in place.rglob("*") if file.is_file())


def remove_unplanned(workspace: Workspace, folders: list[Path]) -> None:
    _forget([folder for folder in folders if _pointer(folder).exists()])
    for folder in filter(Path.exists, folders):
        with job_lock(from_home(folder)):
            rescue_users_files(workspace, folder)
            shutil.rmtree(folder)


def set_aside_for_dvc(workspace: Workspace) -> None:
    """DVC pushes and checks out only today's stages. So it is given the other results under a second name."""
    if Path() != HOME:  # an experiment's temporary copy
        return
    planned = (job.folder for job in workspace.jobs.values())
    private = [folder for folder in unplanned_results(workspace, SET_ASIDE) if _is_private(workspace, folder)]
    for folder in (folder for folder in private if not folder.exists()):
        link_all(SET_ASIDE / folder, folder)
    back = [folder for folder in planned if _pointer(folder).exists() and _is_set_aside(folder)]
    _forget([*back, *(folder for folder in private if _pointer(folder).exists())])
    of_sweeps = {variants_folder(workspace.params.name, sweep) for sweep in workspace.params.sweeps}  # DVC has those
    new = [
        folder
        for folder in unplanned_results(workspace)
        if not (_is_set_aside(folder) and _pointer(folder).exists())
        and of_sweeps.isdisjoint(folder.parents)
        and not _is_private(workspace, folder)
    ]
    for folder in new:
        shutil.rmtree(SET_ASIDE / folder, ignore_errors=True)
        link_all(folder, SET_ASIDE / folder)
    if new and _dvc("add", "--no-relink", *(SET_ASIDE / folder for folder in new)):
        print(f"{len(new)} results are no longer planned. DVC keeps them in {SET_ASIDE}; commit that.", file=sys.stderr)


def _is_private(workspace: Workspace, folder: Path) -> bool:
    """Tells whether it comes from a folder that was dropped, which may have been done to keep it off the remote."""
    manifest = read_manifest(folder) or read_manifest(SET_ASIDE / folder) or {"inputs": {}}
    shared = {*workspace.params.datasets, *(name for name, dataset in DATASETS.items() if not dataset.plugged)}
    jobs = [name.partition("/")[::2] for name in [manifest.get("job", ""), *manifest["inputs"]]]
    if any(stage in ("download", "prepare") and cell not in shared for stage, cell in jobs):
        return True
    encoders = Path(STAGES["pretrain"].folder.format(name=workspace.params.name, cell=""))
    return any(_is_private(workspace, encoders / cell) for stage, cell in jobs[1:] if stage == "pretrain")


def _is_set_aside(folder: Path) -> bool:
    return (manifest := read_manifest(folder)) is not None and manifest == read_manifest(SET_ASIDE / folder)


def _pointer(folder: Path) -> Path:
    return Path(f"{SET_ASIDE / folder}.dvc")


def _forget(folders: list[Path]) -> None:
    if folders:
        _dvc("remove", "--outs", *map(_pointer, folders))


def _dvc(*arguments: str | Path) -> bool:
    done = subprocess.run([sys.executable, "-m", "dvc", *arguments], capture_output=True, text=True)
    if done.returncode:
        log.warning("`dvc %s` failed for %s: %s", arguments[0], SET_ASIDE, done.stderr.strip())
    return not done.returncode
