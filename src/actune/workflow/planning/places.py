"""Where things are: in the package, and in the workspace, which is the current directory."""

from pathlib import Path

PACKAGE = Path(__file__).parents[2]
# A wheel carries the files of a new workspace. A checkout is a workspace itself, and its source is there to be edited.
IS_CHECKOUT = not (PACKAGE / "_workspace").is_dir()
TEMPLATE = PACKAGE.parents[1] if IS_CHECKOUT else PACKAGE / "_workspace"

STATE = Path(".actune")  # locks, stamps, unfinished work, superseded results and remembered hashes; never versioned
LOCKS = STATE / "locks"
ARCHIVES = Path("data/archives")  # downloads land here, and users may put files here by hand
SPLITS = Path("data/splits")
LABELS = Path("data/labels")
PINNED_WEIGHTS = Path("data/weights.json")


def page_table(dataset: str) -> Path:
    """What `actune label` writes."""
    return LABELS / f"{dataset}.csv"


def cache_file(job: str, suffix: str = ".sqlite") -> Path:
    """Of decoded pictures, of features or of an ONNX graph."""
    return STATE / "cache" / f"{job}{suffix}"
