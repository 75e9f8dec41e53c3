"""Where things are: in the package, and in the workspace, which is the current directory."""

from pathlib import Path

PACKAGE = Path(__file__).parents[2]
# A wheel carries the files of a new workspace. A checkout is a workspace itself, and its source is there to be edited.
IS_CHECKOUT = not (PACKAGE / "_workspace").is_dir()
TEMPLATE = PACKAGE.parents[1] if IS_CHECKOUT else PACKAGE / "_workspace"


def _home() -> Path:
    """A queued or `--temp` experiment runs in a copy, which DVC then deletes. Its records belong to the original."""
    here = Path.cwd()
    copies = [folder.parents[2] for folder in here.parents if folder.parts[-3:] == (".dvc", "tmp", "exps")]
    return copies[0] if copies else Path()


HOME = _home()
STATE = Path(".actune")  # locks, stamps, unfinished work, superseded results and remembered hashes; never versioned
LOCKS = HOME / STATE / "locks"
ARCHIVES = HOME / "data/archives"  # downloads land here, and users may put files here by hand
SPLITS = Path("data/splits")
SET_ASIDE = Path("data/set-aside")  # the results that are no longer planned, for DVC to keep
DIGESTS = Path("data/digests")  # one for each of DVC's stages, which later ones depend on
LABELS = Path("data/labels")
PINNED_WEIGHTS = Path("data/weights.json")


def from_home(folder: Path) -> Path:
    return folder.absolute().relative_to(HOME.absolute())


def page_table(dataset: str) -> Path:
    """What `actune label` writes."""
    return LABELS / f"{dataset}.csv"


def variants_folder(name: str, sweep: str) -> Path:
    return Path("results", name, "variants", sweep)


def cache_file(job: str, suffix: str) -> Path:
    """Of decoded pictures, of features or of an ONNX graph."""
    return STATE / "cache" / f"{job}{suffix}"
