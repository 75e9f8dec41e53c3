"""The table of stages. The plan reads it, and tests hold the rules, dvc.yaml and the Slurm profile to it."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from actune.registry import Entry, Registry


@dataclass(frozen=True, kw_only=True)
class Stage(Entry):
    axes: tuple[str, ...]  # it has a job for each combination of these
    inputs: tuple[str, ...]  # the stages whose folders it may read
    folder: str  # of a job, given the workspace's `name` and the job's `cell`
    gpu: bool = False
    keeps_superseded: bool = False  # its results may have taken days


# Apart from the stage `prepare`, so that a correction here leaves the public datasets current.
FOLDER_READER = {
    "reader of folders": Entry(version=3, change="it writes a catalogue, and reads rightly what was misread")
}
# What each stage's last version changed.
LOOKS = "the classifier may use the classes' names, and a picture's layout, shape and unusual patches"
ONE_SET = f"{LOOKS}; and its gains come from the same predictions as its estimate"
MILD = "one of the student's two views is mild, and its epochs are longer"

STAGES: Registry[Stage] = Registry("stage")


def _register(name: str, axes: str, inputs: str, folder: str = "", **fields: Any) -> None:
    code, folder = f"actune.workflow.stages.{name}:run", folder or f"results/{{name}}/{name}/{{cell}}"
    stage = Stage(code=code, axes=tuple(axes.split()), inputs=tuple(inputs.split()), folder=folder, **fields)
    STAGES.register(name, stage)


_register_long = partial(_register, gpu=True, keeps_superseded=True)

_register("download", "dataset", "", "data/downloads/{cell}")
_register("prepare", "dataset", "download", "data/prepared/{cell}")
_register("cache", "dataset seed", "prepare", "data/pairs/{cell}", gpu=True)
_register_long("pretrain", "dataset method seed", "prepare cache pretrain")  # it reads its own kind for transfer
_register_long("evaluate", "dataset method seed", "prepare cache pretrain")
_register_long("finetune", "dataset method objective seed", "prepare pretrain")
_register("features", "dataset", "prepare pretrain", "data/features/{cell}", gpu=True, version=4, change=LOOKS)
_register("adapt", "dataset", "prepare features", gpu=True, version=7, change=ONE_SET)
_register_long(
    "student", "dataset", "prepare pretrain features adapt", "results/{name}/student", version=3, change=MILD
)
_register("sweep", "sweep", "evaluate finetune adapt")
_register_long("theory", "study", "prepare")
_register_long("select", "dataset", "prepare pretrain adapt student", version=6, change=ONE_SET)
_register("export", "dataset", "prepare select", "results/{name}/model", version=2, change="torch exports the head too")
_register("tables", "", " ".join(STAGES), "results/{name}/tables")
