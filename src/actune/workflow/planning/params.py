"""params.yaml: its schema, and reading it."""

from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field
from ruamel.yaml import YAML, YAMLError

from actune.classifier.settings import SHARD_IMAGES, AdaptSettings
from actune.data.settings import CacheSettings, DataSettings, DownloadSettings, FolderSettings, ViewSettings
from actune.errors import ActuneError
from actune.papers.evaluation.settings import EvaluateSettings
from actune.papers.theory.registry import STUDIES
from actune.papers.theory.settings import TheorySettings
from actune.papers.training.settings import FinetuneSettings, ObjectiveName
from actune.plugins import load_plugins
from actune.report.settings import TableSettings
from actune.schema import NAME, Count, Natural, Settings, validate

T = TypeVar("T")


def _distinct(values: list[T]) -> list[T]:
    if repeated := [value for position, value in enumerate(values) if value in values[:position]]:
        raise ValueError(f"{repeated[0]!r} is listed twice.")
    return values


Name = Annotated[str, Field(pattern=NAME)]
Axis = Annotated[list[T], Field(min_length=1), AfterValidator(_distinct)]
Layer = dict[str, Any]  # part of a section; checked once it is merged


class Filter(Settings):
    """A job matches if it is in every list that is given."""

    datasets: list[str] | None = None
    methods: list[str] | None = None
    objectives: list[ObjectiveName] | None = None
    seeds: list[int] | None = None


class RuntimeSettings(Settings):
    """How jobs run. Changing these makes nothing stale."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: Count | None = None
    only: Filter = Filter()  # the rows that run now
    shard_images: Count = SHARD_IMAGES  # that one job encodes
    keep_superseded: Natural = 3  # earlier results of each job
    launcher: str = "srun --nodes={nodes} --ntasks={nodes} --ntasks-per-node=1"  # runs a command on every node
    first_node: str | None = None


class SelectSettings(Settings):
    """The contest whose winner is exported."""

    datasets: Annotated[list[str], Field(max_length=1)] = Field(default_factory=list)  # a list, for DVC's sake
    refit: Literal["auto", "always", "never"] = "auto"


class Override(Filter):
    """Settings for the jobs that match."""

    data: Layer = Field(default_factory=dict)
    views: Layer = Field(default_factory=dict)
    cache: Layer = Field(default_factory=dict)
    pretrain: Layer = Field(default_factory=dict)
    evaluate: Layer = Field(default_factory=dict)
    finetune: Layer = Field(default_factory=dict)
    skip: list[Literal["pretrain", "evaluate", "finetune"]] = Field(default_factory=list)


class Params(Settings):
    name: Name
    datasets: Axis[Name]
    methods: Annotated[list[Name], AfterValidator(_distinct)]
    seeds: Axis[Annotated[Natural, Field(lt=2**63)]]
    plugins: list[str] = Field(default_factory=list)  # Python files, or modules
    download: DownloadSettings = DownloadSettings()
    folders: dict[Name, FolderSettings] = Field(default_factory=dict)
    data: DataSettings = DataSettings()
    views: ViewSettings = ViewSettings()
    cache: CacheSettings = CacheSettings()
    pretrain: Layer = Field(default_factory=dict)
    recipes: dict[Name, Layer] = Field(default_factory=dict)
    evaluate: EvaluateSettings = EvaluateSettings()
    finetune: FinetuneSettings = FinetuneSettings()
    adapt: dict[Name, AdaptSettings] = Field(default_factory=dict)  # by dataset
    overrides: list[Override] = Field(default_factory=list)
    sweeps: dict[Name, dict[str, Annotated[list[Any], Field(min_length=1)]]] = Field(default_factory=dict)
    theory: dict[Annotated[str, AfterValidator(STUDIES.known)], TheorySettings] = Field(default_factory=dict)
    select: SelectSettings = SelectSettings()
    tables: TableSettings = TableSettings()
    runtime: RuntimeSettings = RuntimeSettings()


def read_params(path: Path) -> Params:
    values = _read_yaml(path)
    _load_plugins(values)  # first, since the other settings may name what they register
    return validate(Params, values)


def load_workspaces_plugins() -> None:
    """For a command that needs no workspace, but may be given a model whose encoder is one of this workspace's."""
    try:
        values = _read_yaml(Path("params.yaml"))
    except (ActuneError, OSError):
        return
    # Other tools have a params.yaml too.
    if isinstance(values, dict) and values.keys() >= {"plugins", "datasets", "methods", "seeds"}:
        _load_plugins(values)


def _read_yaml(path: Path) -> Any:
    if not path.is_file():
        raise ActuneError(f"There is no {path.name} here. Go to a workspace, or make one with `actune init DIR`.")
    try:
        # YAML 1.2, as DVC reads it. To PyYAML, 1e-3 is a string.
        values = YAML(typ="safe", pure=True).load(path.read_bytes())
    except YAMLError as error:
        suspects = {b"\t": "a tab", "\xa0".encode(): "a no-break space", b"```": "a Markdown fence"}
        found = "".join(f"\nThe file contains {name}." for mark, name in suspects.items() if mark in path.read_bytes())
        raise ActuneError(f"{path.name} is not valid YAML in UTF-8: {error}{found}") from None
    if values is None:
        raise ActuneError(f"{path.name} is empty. `actune preset quick` writes the default settings.")
    return values


def _load_plugins(values: Any) -> None:
    names = values.get("plugins", []) if isinstance(values, dict) else []
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ActuneError(f"plugins: should be a list of Python files or modules, such as [mine.py], not {names!r}.")
    load_plugins(names)
