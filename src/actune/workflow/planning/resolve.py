"""The settings of one job: a section of params.yaml with the recipes and overrides that apply to it."""

from dataclasses import dataclass
from typing import Any

from actune.data.datasets.registry import DATASETS
from actune.errors import ActuneError, unknown
from actune.papers.losses.registry import METHODS
from actune.papers.training.objectives.registry import OBJECTIVES
from actune.papers.training.settings import PretrainSettings
from actune.schema import validate
from actune.workflow.planning.params import Layer, Override, Params

FILTERS_OF_SECTION = {
    **dict.fromkeys(["data", "views", "cache"], ("datasets",)),
    **dict.fromkeys(["pretrain", "evaluate"], ("datasets", "methods", "seeds")),
    "finetune": ("datasets", "methods", "seeds", "objectives"),
}


@dataclass(frozen=True)
class Cell:
    """A place in the matrix of jobs."""

    dataset: str
    method: str | None = None
    objective: str | None = None
    seed: int | None = None

    def matches(self, override: Override) -> bool:
        return all(
            getattr(override, f"{axis}s") is None or value in getattr(override, f"{axis}s")
            for axis, value in vars(self).items()
        )

    def __str__(self) -> str:
        seed = None if self.seed is None else f"s{self.seed}"
        return "-".join(filter(None, [self.dataset, self.method, self.objective, seed]))


def _methods_own() -> set[str]:
    """For these keys of `pretrain`, null stands for the method's own value."""
    return {key for method in METHODS.values() for key in method.recipe}


def merge(*layers: Layer) -> Layer:
    merged: Layer = {}
    for layer in layers:
        for key, value in layer.items():
            both_mappings = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = merge(merged[key], value) if both_mappings else value
    return merged


def section(params: Params, name: str, cell: Cell) -> Any:
    layers = [getattr(override, name) for override in params.overrides if cell.matches(override)]
    base = getattr(params, name)
    return type(base).model_validate(merge(base.model_dump(), *layers)) if any(layers) else base


def skipped(params: Params, stage: str, cell: Cell) -> bool:
    return any({stage, "pretrain"} & set(override.skip) for override in params.overrides if cell.matches(override))


def base_method(params: Params, name: str) -> str:
    base: str = params.recipes.get(name, {}).get("method", name)
    return base


def pretrain_layers(params: Params, cell: Cell) -> dict[str, Layer]:
    """By where they stand. Later wins: `pretrain`, `recipes.<method>`, `recipes.<name>`, `overrides`."""
    assert cell.method is not None
    recipes = {
        f"recipes.{name}": params.recipes.get(name, {}) for name in (base_method(params, cell.method), cell.method)
    }
    overrides = {
        f"overrides.{n}.pretrain": each.pretrain for n, each in enumerate(params.overrides) if cell.matches(each)
    }
    return {"pretrain": params.pretrain, **recipes, **overrides}


def pretrain_settings(params: Params, cell: Cell) -> PretrainSettings:
    """The method's own recipe, under the layers of params.yaml."""
    assert cell.method is not None
    method = METHODS[base_method(params, cell.method)]
    own = merge(PretrainSettings().model_dump(), method.recipe)
    merged = merge(own, *pretrain_layers(params, cell).values())
    merged |= {key: own[key] for key in _methods_own() if merged[key] is None}
    merged.pop("method", None)
    if not method.trains:  # how the others train should not make an untrained encoder stale
        merged = {key: merged[key] for key in ("encoder", "source", "head_layers", "hidden_dim", "dim")}
    else:
        merged["loss"] = validate(method.schema, merged["loss"], f"(method {cell.method}) loss").model_dump()
    return PretrainSettings.model_validate(merged)


def check_layers(params: Params) -> None:
    """Checks every name and every partial section where it stands, even those that no job uses."""
    datasets, methods = [*DATASETS, *params.folders], [*METHODS, *params.recipes]
    _check_names("datasets", params.datasets, datasets)
    _check_names("methods", params.methods, methods)
    _check_adapt(params)
    if taken := params.folders.keys() & DATASETS.keys():
        raise ActuneError(f"folders.{min(taken)}: a public dataset has that name. Choose another.")
    _check_pretrain_layer(params.pretrain, "pretrain")
    for name, recipe in params.recipes.items():
        base = recipe.get("method", name)
        if not isinstance(base, str) or base not in METHODS:
            key = f"recipes.{name}.method" if "method" in recipe else f"recipes.{name} (a new name needs `method:`)"
            raise ActuneError(f"{key}: {unknown('method', base, METHODS)}")
        if name in METHODS and base != name:
            raise ActuneError(f"recipes.{name}.method: '{name}' is a method itself. Give the recipe another name.")
        _check_pretrain_layer({key: value for key, value in recipe.items() if key != "method"}, f"recipes.{name}")
        validate(METHODS[base].schema, recipe.get("loss", {}), f"recipes.{name}.loss")
    for position, override in enumerate(params.overrides):
        where = f"overrides.{position}"
        _check_names(f"{where}.datasets", override.datasets or [], datasets)
        _check_names(f"{where}.methods", override.methods or [], methods)
        _check_override(params, override, where)
    sides = [*methods, *(f"{m}/{objective}" for m in methods for objective in OBJECTIVES)]
    for position, question in enumerate(params.tables.questions):
        _check_names(f"tables.questions.{position}.pairs", [side for pair in question.pairs for side in pair], sides)


def _check_adapt(params: Params) -> None:
    if not (params.methods or params.adapt or params.theory):
        raise ActuneError("methods: list at least one, or give a dataset a section under `adapt`.")
    _check_names("adapt", list(params.adapt), params.datasets)
    for dataset, target in params.adapt.items():
        if target.student and dataset not in params.select.datasets:
            raise ActuneError(
                f"adapt.{dataset}.student: only the dataset in select.datasets can have one. List it there."
            )
        if target.source in (None, dataset):
            continue
        _check_names(f"adapt.{dataset}.source", [str(target.source)], list(params.adapt))
        source = params.adapt[str(target.source)]
        if source.backbones != target.backbones or source.source not in (None, target.source):
            raise ActuneError(f"adapt.{dataset}.source: {target.source} must have the same backbones, and no source.")


def _check_names(key: str, names: list[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise ActuneError(f"{key}: {unknown('name', name, set(known))}")


def _check_pretrain_layer(layer: Layer, where: str) -> None:
    validate(PretrainSettings, {k: v for k, v in layer.items() if v is not None or k not in _methods_own()}, where)


def _check_override(params: Params, override: Override, where: str) -> None:
    if "objectives" in override.finetune:
        raise ActuneError(f"{where}.finetune.objectives: the list is the same for all jobs. Use `skip: [finetune]`.")
    for name, allowed in FILTERS_OF_SECTION.items():
        layer = getattr(override, name)
        unusable = [f for f in FILTERS_OF_SECTION["finetune"] if f not in allowed and getattr(override, f) is not None]
        if unusable and (layer or name in override.skip):
            raise ActuneError(
                f"{where}: `{name}` cannot differ between {unusable[0]}, only between {', '.join(allowed)}."
            )
        if name == "pretrain":
            _check_pretrain_layer(layer, f"{where}.pretrain")
        else:
            validate(type(getattr(params, name)), layer, f"{where}.{name}")
