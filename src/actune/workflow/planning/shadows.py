"""Values of params.yaml that have no effect, since a recipe or an override replaces them wherever they would apply."""

from collections.abc import Iterator
from itertools import product

from actune.papers.losses.registry import METHODS
from actune.workflow.planning.flat import leaves
from actune.workflow.planning.params import Params
from actune.workflow.planning.resolve import Cell, base_method, pretrain_layers, skipped

OF_AN_UNTRAINED_ENCODER = ("encoder.", "source")


def shadowed_values(params: Params) -> Iterator[str]:
    for dataset in (name for name, entry in params.adapt.items() if entry.tune):
        yield f"Warning: adapt.{dataset}.tune has no effect any more. Set `student` in its place."
    effective, replaced_by = set(), {}
    for dataset, method, seed in product(params.datasets, params.methods, params.seeds):
        if skipped(params, "pretrain", cell := Cell(dataset, method, seed=seed)):
            continue
        trains = METHODS[base_method(params, method)].trains
        layers = pretrain_layers(params, cell).items()
        given = [(place, key, value) for place, layer in layers for key, value in leaves(layer)]
        last = {key: (place, value) for place, key, value in given}
        for place, key, value in given:
            if key == "method" or value is None or not (trains or key.startswith(OF_AN_UNTRAINED_ENCODER)):
                continue
            if value == last[key][1]:
                effective.add(f"{place}.{key}")
            else:
                replaced_by[f"{place}.{key}"] = f"{last[key][0]}.{key}"
    for name, winner in replaced_by.items():
        if name not in effective:
            yield f"Warning: {name} has no effect, since {winner} takes its place."
