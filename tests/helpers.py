import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from actune.workflow.execution.runner import run_job
from actune.workflow.results.workspace import Workspace

REPOSITORY = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
DVC = ("dvc", "repro")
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


def typeset(folder, packages="booktabs,graphicx"):
    """Compiles every table in the folder with LaTeX, and gives its log."""
    if not shutil.which("pdflatex"):
        pytest.skip("There is no pdflatex.")
    body = "".join(rf"\input{{{file.absolute()}}}\clearpage " for file in sorted(folder.glob("*.tex")))
    with tempfile.TemporaryDirectory() as place:
        text = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}{body}\end{{document}}"
        Path(place, "paper.tex").write_text(text)
        log = command(place, "pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex")
        shutil.copy(Path(place, "paper.pdf"), folder.parent)
    return log


def run_ids(root):
    """Job: MLflow run. A job that is computed again gets a new run."""
    paths = [*root.glob("data/**/manifest.json"), *root.glob("results/**/manifest.json")]
    manifests = [json.loads(path.read_text()) for path in paths]
    return {manifest["job"]: manifest["mlflow"].get("run_id") for manifest in manifests}


def recomputed(root, before):
    return {job for job, run in run_ids(root).items() if before.get(job) != run}


def stale(printed):
    """From the output of `actune status`: each job that is stale for a reason of its own."""
    return dict(re.findall(r"(\S+) +stale: (?!waits)(.*)", printed))


class Fork:
    """A copy of the package to edit, as a checkout or as installed, that runs in the workspace `root`."""

    def __init__(self, root, installed=False):
        self.root, home = root, Path(tempfile.mkdtemp(prefix="fork-", dir=root.parent))
        self.package = shutil.copytree(REPOSITORY / "src/actune", home / "src/actune")
        self.template = self.package / "_workspace" if installed else home
        for name in ("pipeline", "profiles", "data/fashion-mini"):
            shutil.copytree(REPOSITORY / name, self.template / name)
        for name in ("Snakefile", "dvc.yaml"):
            shutil.copy(REPOSITORY / name, self.template)
        self.env = {"PYTHONPATH": str(home / "src"), "PYTHONDONTWRITEBYTECODE": "1"}

    def replace(self, file, old, new):
        text = (self.package / file).read_text()
        assert old in text
        (self.package / file).write_text(text.replace(old, new))

    def append(self, file, text):
        with (self.package / file).open("a") as source:
            source.write(f"\n{text}\n")

    def run(self, *words, ok=True):
        return command(self.root, "actune", *words, env=self.env, ok=ok)

    def stale(self):
        return stale(self.run("status"))
