"""The plan, the rules, dvc.yaml and the Slurm profile all follow the table of stages."""

import re
from pathlib import Path

import pytest
from dvc.repo import Repo
from ruamel.yaml import YAML

from actune.workflow.planning.flat import flatten
from actune.workflow.planning.places import DIGESTS
from actune.workflow.planning.stages import STAGES
from actune.workflow.results.workspace import Workspace
from actune.workflow.scaffold.create import create_workspace
from actune.workflow.scaffold.presets import preset_text

from helpers import REPOSITORY, SNAKEMAKE, command, edit_params

DVC_STAGES = YAML(typ="safe").load(REPOSITORY / "dvc.yaml")["stages"]


@pytest.mark.parametrize("preset", ["act-paper", "ubgean-paper"])
def test_both_engines_plan_the_same_jobs(tmp_path, monkeypatch, preset):
    create_workspace(tmp_path, preset_text(preset))
    edit_params(tmp_path, {"select.datasets": ["cifar10"], "adapt.cifar10.student": {"epochs": 1}})
    edit_params(tmp_path, {"sweeps.heads": {"adapt.cifar10.head.beta": [0.5, 1.0]}})
    monkeypatch.chdir(tmp_path)
    jobs = Workspace().jobs
    planned = command(tmp_path, *SNAKEMAKE, "--dry-run", "--quiet", "host")
    shards = {f"encode/cifar10/{number}-of-30" for number in range(1, 31)}  # which DVC sees as one stage
    assert set(re.findall(r"output: .actune/stamps/(\S+)", planned)) == set(jobs) | shards

    with Repo(str(tmp_path)) as repository:
        stages = {stage.cmd.split()[-1]: stage for stage in repository.index.graph}
        outputs = {name: Path(stage.outs[0].def_path) for name, stage in stages.items()}
        declared = {name: {Path(path.def_path) for path in stage.deps} for name, stage in stages.items()}
    variants = {name for name, job in jobs.items() if job.cell and job.label}
    of_dvc = jobs | Workspace().only_in_dvc
    assert outputs == {name: job.folder for name, job in of_dvc.items() if name not in variants}
    assert not {job.folder.parent for job in jobs.values()} & set().union(*declared.values())
    declared |= dict.fromkeys(variants, declared["sweep/heads"])

    def is_seen(name, source):
        digest = DIGESTS / ("sweep/heads" if source.name in variants else source.name)
        is_own = source.name in variants and (name in variants or name == "sweep/heads")
        return is_own or bool({source.folder, digest, *digest.parents} & declared[name])

    for name, job in jobs.items():
        for source in (jobs[source.job] for source in job.inputs.values()):
            assert source.stage in STAGES[job.stage].inputs
            assert is_seen(name, source), (name, source.name)


# A change under each top-level key. A job's axes are in its name, so there the lists only grow or are reordered.
CHANGES = [
    {"name": "other"},
    {"datasets": ["cifar10", "fashion-mini", "own"]},
    {"methods": ["act", "random"]},
    {"seeds": [1, 0]},
    {"download.checksums": {"cifar-10-binary.tar.gz": "0"}},
    {"folders.own.test_share": 0.3},
    {"folders.own.labels": ["labels.csv"]},
    {"data.split_seed": 1},
    {"views.flip": 0.1},
    {"cache.rounds": 2},
    {"pretrain.epochs": 7},
    {"recipes.act.encoder": {"width": 4}},
    {"evaluate.draws": 3},
    {"finetune.beta": 1.0},
    {"finetune.objectives": ["ubgean"]},
    {"adapt.fashion-mini.features": {"seed": 1}},
    {"adapt.fashion-mini.head": {"beta": 0.5}},
    {"plugins": []},
    {"sweeps.draws": {"evaluate.draws": [4, 6]}},
    {"theory.bias": {"steps": 3}},
    {"select.refit": "never"},
    {"tables.note": "mine"},
    *({"overrides": [{section: values}]} for section, values in [
        ("data", {"split_seed": 1}), ("views", {"flip": 0.1}), ("pretrain", {"epochs": 7}),
        ("evaluate", {"draws": 3}), ("finetune", {"beta": 1.0}), ("skip", ["finetune"]),
    ]),
    {"runtime.threads": 2},
]  # fmt: skip


def test_dvc_watches_every_key_that_shapes_a_job(configure):
    start = {"datasets": ["fashion-mini", "cifar10", "own"], "folders.own.images": "photos", "seeds": [0, 1]}
    start |= {"select.datasets": ["fashion-mini"], "adapt.fashion-mini.student": {"epochs": 1}}
    start |= {"sweeps.draws": {"evaluate.draws": [4, 5]}, "theory.bias": {}}

    def shapes(changes):
        configure(start | changes)
        return {name: (flatten(job.settings), job.inputs, job.outside) for name, job in Workspace().jobs.items()}

    before, used = shapes({}), set()
    assert {key.split(".")[0] for change in CHANGES for key in change} == set(type(Workspace().params).model_fields)
    for change in CHANGES:
        [key], after = change, shapes(change)
        for stage in {
            name.split("/")[0] for name in before.keys() & after if before[name] != after[name] and "." not in name
        }:
            watched = DVC_STAGES[stage].get("do", DVC_STAGES[stage]).get("params", [])
            watches_all = watched == [{"params.yaml": None}]
            assert watches_all or any(f"{key}.".startswith(f"{name}.") for name in watched), (stage, key)
            used.add(stage)
    assert used == set(STAGES) - {"export"}  # which has no settings


def test_the_rules_dvc_and_the_slurm_profile_have_the_tables_stages():
    text = "".join(path.read_text() for path in (REPOSITORY / "pipeline/rules").glob("*.smk"))
    rules = dict(re.findall(r"^rule (\w+):\n((?: +.*\n)+)", text, re.MULTILINE))
    slurm = YAML(typ="safe").load(REPOSITORY / "profiles/slurm/config.yaml")
    assert set(rules) == set(slurm["set-threads"]) and set(STAGES) == set(rules) - {"encode"} == set(DVC_STAGES) - {
        "watch"
    }
    for name, stage in STAGES.items():
        assert ("gpu=" in rules[name], "input:" in rules[name]) == (stage.gpu, bool(stage.inputs)), name
        lists = {"${adapt}": ("dataset",), "${sweeps}": ("sweep",), "${theory}": ("study",)}
        axes = lists.get(DVC_STAGES[name].get("foreach"), tuple(DVC_STAGES[name].get("matrix", ())))
        assert axes == stage.axes


def test_the_slurm_profile_holds_every_job_to_one_node():
    slurm = YAML(typ="safe").load(REPOSITORY / "profiles/slurm/config.yaml")
    assert {(slurm["default-resources"] | rule)["nodes"] for rule in slurm["set-resources"].values()} == {1}
