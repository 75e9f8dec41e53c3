"""Golden values: figures from a tiny run of every stage, method, architecture, objective and protocol.

A result that changes must get a new version, or users would keep the old one as current. golden.json holds, for each
job, its versions and its figures. After raising a version, or adding an entry, record the new figures:

    python tests/golden.py

That never replaces the figures of a job whose versions are unchanged.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import torch
import torchvision
from safetensors.numpy import load_file

from actune.classifier.findings import load_findings
from actune.data.catalogue import open_catalogue
from actune.data.datasets.registry import DATASETS
from actune.data.features import Features, open_stores
from actune.models.backbones.registry import ARCHITECTURES
from actune.papers.losses.registry import METHODS
from actune.papers.training.objectives.registry import OBJECTIVES
from actune.workflow.execution.runner import run_job, with_inputs
from actune.workflow.results.measurements import read_measurements
from actune.workflow.results.scores import read_scores
from actune.workflow.results.workspace import Workspace

import miniatures
from backbones import save_timm_file, save_transformer
from samples import picture

GOLDEN = Path(__file__).with_name("golden.json")
# Other processors round differently, which a few small steps do not magnify much.
RELATIVE, ABSOLUTE = 2e-3, 1e-4
WIDER = {"probabilities": 5e-3}  # from features in 16 bits; other instruction sets move them by 1e-3
DOWNLOADED = [name for name, dataset in DATASETS.items() if dataset.files]
METHODS_THAT_TRAIN = [name for name, method in METHODS.items() if method.trains]


def params(download):
    others = [name for name in ARCHITECTURES if name != "small"]
    recipes = {name: {"method": "random", "encoder": {"architecture": name, "stem": "imagenet"}} for name in others}
    recipes |= {"fast": {"method": "act", "optimizer": "muon", "whiten_first_layer": True, "early_size": 8}}
    recipes |= {f"g_{g}": {"method": "act", "loss": {"g": g}} for g in ("split", "dataset")}
    recipes |= {"act": {"optimizer": "adam", "loss": {"slice_size": 16}}, "wmse": {"loss": {"slice_size": 16}}}
    recipes |= {"pretrained": {"encoder": {"architecture": "resnet18", "stem": "imagenet", "weights": "start.pth"}}}
    recipes |= {"dino": {"prototypes": 32, "extra_views": [{"count": 2, "size": 8}]}}
    methods = list(dict.fromkeys(["random", *METHODS_THAT_TRAIN, *recipes]))
    small = {"epochs": 2, "batch_size": 32, "warmup_steps": 0, "lr": 1e-3}
    student = small | {
        "name": "./test_resnet.safetensors",
        "size": 16,
        "epochs": 1,
        "batch_size": 256,
        "optimizer": "sgd",
    }
    return {
        "name": "golden",
        "datasets": ["fashion-mini", "own", "digits", *DOWNLOADED],
        "download": download,
        "methods": methods,
        "seeds": [0],
        "folders": {"own": {"images": "photos"}},
        "data": {"train_size": 32, "val_size": 10, "test_size": 20, "image_size": 16},
        "views": {"blur": 0.5},
        # Adam's first steps follow the signs of the gradients, and so magnify rounding.
        "pretrain": small
        | {"optimizer": "sgd", "encoder": {"architecture": "small", "width": 4}, "hidden_dim": 16, "dim": 4},
        "recipes": recipes,
        "evaluate": {"linear_epochs": 20},
        "finetune": small | {"objectives": list(OBJECTIVES), "warmup_epochs": 0, "bound_images": 10, "bound_draws": 2},
        "overrides": [
            {"methods": [name for name in methods if name != "random"], "skip": ["evaluate", "finetune"]},
            {"datasets": ["own"], "methods": [name for name in methods if name != "random"], "skip": ["pretrain"]},
            {"datasets": ["digits", *DOWNLOADED], "data": {"val_size": 2}, "skip": ["pretrain"]},
            {"datasets": ["own"], "skip": ["evaluate", "finetune"]},
        ],
        "sweeps": {"weighted": {"evaluate.protocols": [["weighted_knn"]], "datasets": ["fashion-mini"]}},
        "theory": {
            "bias": {"values": [8], "steps": 2},
            "source_size": {"values": [16], "steps": 2, "shots": [1]},
            "network_class": {"values": [100], "steps": 2},
            "view_strength": {"values": [0.5], "steps": 2},
        },
        "adapt": {
            "fashion-mini": {
                "backbones": ["./transformer", {"name": "start.pth", "architecture": "resnet18", "size": 32}],
                "features": {"precision": "float32"},
            },
            "own": {"backbones": ["./transformer"], "features": {"precision": "float32"}, "student": student},
        },
        "select": {"datasets": ["own"]},
        "runtime": {"device": "cpu", "threads": 1},
    }


def measure(only=None):
    """Runs the jobs in the current directory. Gives each one's versions, with those of its inputs, and its figures."""
    for number in range(45):
        (folder := Path("photos", ["red", "green", "unlabelled"][number % 3])).mkdir(parents=True, exist_ok=True)
        picture(number, tint=number % 3).save(folder / f"{number}.png")
    torch.manual_seed(0)
    torch.save(torchvision.models.resnet18().state_dict(), "start.pth")
    save_transformer(Path("transformer"))
    save_timm_file(Path())
    (mirror := Path("mirror").absolute()).mkdir()
    download = miniatures.publish(SimpleNamespace(folder=mirror, url=str(mirror)), *DOWNLOADED)
    Path("params.yaml").write_text(json.dumps(params(download)))
    workspace = Workspace()
    run_job(workspace, only or "tables")
    found = {}
    for job in with_inputs(workspace, only or "tables"):
        if not job.skipped:
            made_from = with_inputs(workspace, job.name)
            versions = {title: entry.version for source in made_from for title, entry in source.entries.items()}
            found[job.name] = {"versions": versions, "figures": figures(job.folder)}
    return found


def figures(folder):
    found = {f"{row.protocol} {row.metric}": row.value for row in read_scores(folder) if row.metric != "onnx_error"}
    for file in sorted(folder.glob("*.npy")):
        found[file.name] = summary(np.load(file))
    if (folder / "features.json").exists():
        features = Features(open_stores(folder), open_catalogue(Path("data/prepared", folder.name)))
        found["features"] = summary(features.with_views(np.arange(len(features))))
    if (folder / "model.json").exists() and "backbones" in json.loads((folder / "model.json").read_text()):
        # Rounding may turn their weights, which are eigenvectors, and flip a score on so few images.
        found = {"scores": len(found)}
        if (folder / "findings.npz").exists():
            found["probabilities"] = summary(load_findings(folder).judged.probabilities)
    elif (folder / "model.safetensors").exists():
        tensors = load_file(folder / "model.safetensors")
        matrices = [tensors[name].ravel() for name in sorted(tensors) if tensors[name].ndim > 1]
        found |= {"first weights": summary(matrices[0]), "weights": summary(np.concatenate(matrices))}
    if (folder / "curves.csv").exists():
        found |= {f"loss {row.epoch}": row.loss for row in pd.read_csv(folder / "curves.csv").itertuples()}
    if (folder / "results.csv").exists():
        found["rows"] = len(pd.read_csv(folder / "results.csv"))
    found |= {
        f"{row['panel']}, {row['series']}": row["value"] for row in read_measurements(folder) if "%" not in row["panel"]
    }
    # No part of a result is what a run keeps for another to continue from, or what only lists its other files.
    aside = ("continuing", "catalogue", "images")
    return found | {"files": sum(path.is_file() and path.stem not in aside for path in folder.rglob("*"))}


def summary(array):
    """A number that depends on the values and on their order."""
    values = np.abs(array.ravel().astype(float))
    return float(values @ np.random.default_rng(0).exponential(size=len(values)) / max(1, len(values)) ** 0.5)


def forgotten_versions(recorded, found):
    """A line for each job whose figures have changed while its versions have not."""
    faults = []
    for job in recorded.keys() & found:
        before, now = recorded[job]["figures"], found[job]["figures"]
        changed = [
            name
            for name in before | now
            if not np.isclose(now.get(name, np.nan), before.get(name, np.nan), WIDER.get(name, RELATIVE), ABSOLUTE)
        ]
        if changed and recorded[job]["versions"] == found[job]["versions"]:
            name = changed[0]
            faults.append(f"{job}: {name} was {before.get(name)} and is {now.get(name)}. Raise a version.")
    return sorted(faults)


def main():
    recorded = json.loads(GOLDEN.read_text()) if GOLDEN.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        found = measure()
    if faults := forgotten_versions(recorded, found):
        sys.exit("\n".join(faults))
    unchanged = {job: recorded[job] for job in found if recorded.get(job, {}).get("versions") == found[job]["versions"]}
    GOLDEN.write_text(json.dumps(found | unchanged, indent=1) + "\n")


if __name__ == "__main__":
    main()
