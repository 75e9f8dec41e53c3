"""Sweeps: the matrix again at each point of a grid of settings. A job that several points have in common runs once."""

import hashlib
import json
import re
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from actune.errors import ActuneError, unknown
from actune.schema import validate
from actune.workflow.planning.flat import Flat, flatten, nested
from actune.workflow.planning.job import Input, Job
from actune.workflow.planning.matrix import matrix_jobs
from actune.workflow.planning.params import Params
from actune.workflow.planning.places import variants_folder
from actune.workflow.planning.resolve import FILTERS_OF_SECTION, check_layers, merge
from actune.workflow.planning.stages import STAGES

FILTERS = ("datasets", "methods")
SECTIONS = (*FILTERS_OF_SECTION, "recipes", "adapt")
SCORING = ("evaluate", "finetune", "adapt")
FIXED_BY_SAVED_SPLITS = ("data.val_size", "data.split_seed")
MOST_POINTS = 1000


def sweep_jobs(params: Params, matrix: list[Job]) -> list[Job]:
    """The variants of the matrix's jobs, and a job for each sweep that gathers them. Each comes after its inputs."""
    known, jobs = {job.name: job for job in matrix}, []
    for name, sweep in params.sweeps.items():
        try:
            new = _Sweep(params, name, sweep, known).jobs()
        except ActuneError as error:
            raise ActuneError(f"sweeps.{name}: {error}") from None
        known |= {job.name: job for job in new}
        jobs += new
    return jobs


class _Sweep:
    def __init__(self, params: Params, name: str, sweep: dict[str, list[Any]], known: dict[str, Job]) -> None:
        self.params, self.name, self.known = params, name, known
        self.only = {axis: sweep[axis] for axis in FILTERS if axis in sweep}
        self.grid = {key: values for key, values in sweep.items() if key not in FILTERS}
        self.variants: dict[str, Job] = {}
        self._check()

    def jobs(self) -> list[Job]:
        points = [dict(zip(self.grid, values, strict=True)) for values in product(*self.grid.values())]
        if len(points) > MOST_POINTS:
            raise ActuneError(f"its grid has {len(points):,} points, and the most is {MOST_POINTS:,}.")
        scoring = [self._scoring_jobs(point) for point in points]
        changed = {usual for found in scoring for usual, own in found.items() if own != usual}
        if not changed:
            raise ActuneError("its settings change no job that gives a score.")
        listed = [[own for usual, own in found.items() if usual in changed] for found in scoring]
        gathering = Job(
            "sweep",
            None,
            Path(STAGES["sweep"].folder.format(name=self.params.name, cell=self.name)),
            settings={
                "points": [{"values": values, "jobs": names} for values, names in zip(points, listed, strict=True)]
            },
            inputs={name: Input(name, "scores.json") for names in listed for name in names},
            label=self.name,
        )
        needed = set(gathering.inputs)
        for job in reversed(self.variants.values()):
            if job.name in needed:
                needed |= {source.job for source in job.inputs.values()}
        return [*(job for name, job in self.variants.items() if name in needed and name not in self.known), gathering]

    def _scoring_jobs(self, point: Flat) -> dict[str, str]:
        """From each one's usual name to its name at this point."""
        names: dict[str, str] = {}
        jobs = matrix_jobs(self._params_at(point))
        for job in jobs:
            names[job.name] = self._place(job, names)
        return {
            job.name: names[job.name] for job in jobs if job.stage in SCORING and not job.skipped and self._takes(job)
        }

    def _place(self, job: Job, names: dict[str, str]) -> str:
        """A variant is named for how it differs from the usual job, so that other points and sweeps find it."""
        usual = self.known[job.name]
        ours, theirs = flatten(job.settings), flatten(usual.settings)
        changes = {key: ours.get(key) for key in ours | theirs if ours.get(key) != theirs.get(key)}
        inputs = {role: replace(source, job=names[source.job]) for role, source in job.inputs.items()}
        others = {
            role: source.job for role, source in inputs.items() if source.reads and source != usual.inputs.get(role)
        }
        if not changes and not others:
            return usual.name
        label = hashlib.sha256(json.dumps([changes, others], sort_keys=True).encode()).hexdigest()[:8]
        folder = variants_folder(self.params.name, self.name) / job.stage / f"{job.cell}.{label}"
        variant = replace(job, label=label, folder=folder, inputs=inputs)
        return self.variants.setdefault(variant.name, variant).name

    def _takes(self, job: Job) -> bool:
        return all(getattr(job.cell, axis.removesuffix("s")) in names for axis, names in self.only.items())

    def _params_at(self, point: Flat) -> Params:
        """As last overrides, so that no recipe hides a swept value."""
        values = self.params.model_dump()
        for key, value in point.items():
            section, layer = key.partition(".")[0], nested(key, value)
            if section in FILTERS_OF_SECTION:
                methods = self.only.get("methods") if "methods" in FILTERS_OF_SECTION[section] else None
                values["overrides"].append(layer | {"methods": methods})
            else:
                values = merge(values, layer)
        try:
            params = validate(Params, values)
            check_layers(params)
        except ActuneError as error:  # the user wrote no such override
            raise ActuneError(re.sub(r"^overrides\.\d+\.", "", str(error))) from None
        return params

    def _check(self) -> None:
        if not self.grid:
            raise ActuneError("it needs a setting and its values, as in `pretrain.lr: [1e-3, 3e-3]`.")
        for axis, names in self.only.items():
            if strangers := [name for name in names if name not in getattr(self.params, axis)]:
                raise ActuneError(unknown(axis.removesuffix("s"), strangers[0], getattr(self.params, axis)))
        for key, values in self.grid.items():
            section, _, rest = key.partition(".")
            if section not in SECTIONS or not rest:
                raise ActuneError(
                    f"{key!r} should be a dotted key in {', '.join(SECTIONS)}; or {' or '.join(FILTERS)}."
                )
            if section == "adapt" and (dataset := rest.partition(".")[0]) not in self.params.adapt:
                raise ActuneError(f"{key}: {unknown('dataset', dataset, self.params.adapt)}")
            if any(value in values[:position] for position, value in enumerate(values)):
                raise ActuneError(f"{key} lists a value twice.")
            if key in FIXED_BY_SAVED_SPLITS and self.params.folders.keys() & self.only.get(
                "datasets", self.params.datasets
            ):
                raise ActuneError(f"{key} cannot vary for your own images, whose splits are saved.")
