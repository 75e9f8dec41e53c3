import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import Image
from ruamel.yaml import YAML

from actune.data.datasets.fashion_mnist import read_idx
from actune.data.imageset import ImageSet
from actune.models.network import Network
from actune.models.settings import EncoderSettings
from actune.workflow.runner import run_job
from actune.workflow.workspace import Workspace

REPOSITORY = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
SNAKEMAKE = ("snakemake", "--cores", "8", "all")
PRETRAIN, FINETUNE = "pretrain/fashion-mini-act-s0", "finetune/fashion-mini-act-ubgean-s0"
ONE_CHAIN = {"methods": ["act"], "finetune.objectives": ["ubgean"]}


def edit_params(root, changes):
    """`changes` maps dotted keys to values."""
    yaml = YAML(typ="safe", pure=True)
    params = yaml.load(root / "params.yaml")
    for key, value in changes.items():
        *sections, last = key.split(".")
        place = params
        for section in sections:
            place = place.setdefault(section, {})
        place[last] = value
    yaml.dump(params, root / "params.yaml")


def environment(changes=None):
    """This environment's programs are deliberately not on its PATH."""
    path = os.pathsep.join(part for part in os.environ["PATH"].split(os.pathsep) if Path(part) != BIN)
    identity = {f"GIT_{who}_{key}": "test" for who in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
    return os.environ | {"PATH": path} | identity | (changes or {})


@contextmanager
def started(root, program, *arguments, env=None):
    """A program in the background, in its own process group. `printed()` gives its output so far."""
    with tempfile.NamedTemporaryFile() as output:
        process = subprocess.Popen(
            [BIN / program, *arguments],
            cwd=root,
            env=environment(env),
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        process.printed = Path(output.name).read_text
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def wait_until(condition, process):
    deadline = time.monotonic() + 600
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline, process.printed()
        time.sleep(0.01)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def mlflow(root):
    from mlflow import MlflowClient

    return MlflowClient(f"sqlite:///{root / 'mlflow.db'}")


def command(root, program, *arguments, ok=True, env=None):
    """Returns all that the program printed."""
    done = subprocess.run(
        [BIN / program if (BIN / program).exists() else program, *arguments],
        cwd=root,
        env=environment(env),
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=900,
    )
    assert (done.returncode == 0) == ok, done.stdout
    assert "Traceback" not in done.stdout, done.stdout
    return done.stdout


def build(job="tables"):
    """Runs a job of the current directory in this process."""
    workspace = Workspace()
    run_job(workspace, job)
    return workspace.jobs[job].folder


def run_ids(root):
    """Job: MLflow run. A job that is computed again gets a new run."""
    paths = [*root.glob("data/**/manifest.json"), *root.glob("results/**/manifest.json")]
    manifests = [json.loads(path.read_text()) for path in paths]
    return {manifest["job"]: manifest["mlflow"].get("run_id") for manifest in manifests}


def recomputed(root, before):
    return {job for job, run in run_ids(root).items() if before.get(job) != run}


def fashion(count, start=0):
    folder = REPOSITORY / "data" / "fashion-mini"
    grey = read_idx(folder / "train-images-idx3-ubyte.gz")[start : start + count]
    labels = read_idx(folder / "train-labels-idx1-ubyte.gz")[start : start + count]
    return ImageSet(np.repeat(grey[..., None], 3, -1), labels.astype(np.int64), list("0123456789"))


def tiny_network():
    return Network(EncoderSettings(architecture="small", width=4), 28)


def picture(seed, size=(24, 20), tint=None):
    """Smooth random colours; with a `tint` of 0, 1 or 2, mostly red, green or blue."""
    pixels = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), dtype=np.uint8)
    if tint is not None:
        pixels //= 3
        pixels[..., tint] += 160
    return Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC)


def save_pictures(root, paths, first_seed=0):
    for seed, path in enumerate(paths, first_seed):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        picture(seed).save(root / path, "PNG")
    return root
