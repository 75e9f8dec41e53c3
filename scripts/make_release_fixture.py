"""Stores three small workspaces as the installed actune makes them, for every later version to open.

Run it once for each release, with that release installed from its wheel:

    python scripts/make_release_fixture.py tests/fixtures/release-N.tar.xz

It uses the commands alone, so that it works with any release.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

BIN = Path(sys.executable).parent
SNAKEMAKE = [BIN / "snakemake", "--cores", "8", "all"]
# Large, or particular to this machine. The tests put the embedded dataset back.
LEFT_OUT = (
    *(".git", ".snakemake", ".dvc/cache", ".dvc/tmp", "logs", "mlruns", "mlflow.db"),
    *(".actune/locks", ".actune/hashes*", "data/downloads/fashion-mini/*.gz"),
)


def write_photos(folder: Path) -> None:
    generator = np.random.default_rng(0)
    for channel, name in enumerate(["red", "green", "unlabelled"]):
        (folder / name).mkdir(parents=True)
        for number in range(15):
            pixels = generator.integers(0, 128, (2, 2, 3), dtype=np.uint8)
            pixels[..., channel] += 100
            Image.fromarray(pixels).resize((8, 8)).save(folder / name / f"{number}.png")


def make_workspace(root: Path, *options: str, edits: dict[str, str]) -> None:
    subprocess.run([BIN / "actune", "init", root, "--preset", "smoke", *options], check=True)
    params = (root / "params.yaml").read_text()
    for old, new in edits.items():
        assert old in params, old
        params = params.replace(old, new, 1)
    (root / "params.yaml").write_text(params)


def kill_in_pretraining(root: Path) -> None:
    with subprocess.Popen([*SNAKEMAKE, "--until", "pretrain"], cwd=root, start_new_session=True) as engine:
        while not list(root.glob(".actune/scratch/**/checkpoint.previous")):
            time.sleep(0.01)
        os.killpg(engine.pid, signal.SIGKILL)


def main() -> None:
    archive = Path(sys.argv[1]).absolute()
    if archive.exists():
        sys.exit(f"Error: {archive} exists, and a fixture is never remade.")
    with tempfile.TemporaryDirectory() as folder:
        smoke, own, killed, photos = (Path(folder, name).resolve() for name in ("smoke", "own", "killed", "photos"))
        write_photos(photos)
        make_workspace(smoke, edits={})
        small = {str(photos): "../photos", "image_size: 32": "image_size: 16", "[random, act]": "[act]"}
        make_workspace(own, "--images", str(photos), edits=small)
        make_workspace(killed, edits={"[random, act]": "[act]", "epochs: 2": "epochs: 30", "[empirical, ubgean]": "[]"})

        subprocess.run(SNAKEMAKE, cwd=smoke, check=True)
        for root in (smoke, own):
            subprocess.run([BIN / "dvc", "repro"], cwd=root, check=True)
        predict = [BIN / "actune", "predict", "results/smoke/model", "../photos", "--out", "predictions.csv"]
        subprocess.run(predict, cwd=own, check=True)
        kill_in_pretraining(killed)

        for pattern in LEFT_OUT:
            for path in Path(folder).glob(f"*/{pattern}"):
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()
        shutil.make_archive(str(archive).removesuffix(".tar.xz"), "xztar", folder)


if __name__ == "__main__":
    main()
