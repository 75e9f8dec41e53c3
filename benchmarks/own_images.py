"""The README's two commands on a flat folder with few labels, then a test on images that were kept aside."""

import argparse
import csv
import random
import shutil
import time
from pathlib import Path

from actune.data.folders.finding import find_images
from benchmarks.figures import markdown, update_manual
from benchmarks.measuring import run_command, table

LABELS_PER_CLASS, ASIDE_PER_CLASS = 10, 20


def lay_out(classes: Path, root: Path) -> dict[str, str]:
    """Writes photos/, aside/ and labels.csv. Returns the classes of the images kept aside."""
    generator, truth, labels = random.Random(0), {}, {"file": "label"}
    for place in ("photos", "aside"):
        (root / place).mkdir(parents=True)
    for folder in sorted(path for path in classes.iterdir() if path.is_dir()):
        files = sorted(folder / name for name in find_images(folder))
        generator.shuffle(files)
        for position, file in enumerate(files):
            shutil.copyfile(file, root / ("aside" if position < ASIDE_PER_CLASS else "photos") / file.name)
        truth |= {file.name: folder.name for file in files[:ASIDE_PER_CLASS]}
        labels |= {file.name: folder.name for file in files[ASIDE_PER_CLASS:][:LABELS_PER_CLASS]}
    with (root / "labels.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows(labels.items())
    return truth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("classes", type=Path, help="a folder per class; no two files may share a name")
    parser.add_argument("out", type=Path, help="a new folder to work in")
    arguments = parser.parse_args()
    truth, started = lay_out(arguments.classes, arguments.out), time.perf_counter()
    run_command("actune init workspace --images photos --labels labels.csv", arguments.out)
    run_command("snakemake --cores 8 all", arguments.out / "workspace")
    minutes = (time.perf_counter() - started) / 60
    run_command("actune predict workspace/results/images/model aside --out predictions.csv", arguments.out)
    with (arguments.out / "predictions.csv").open(encoding="utf-8-sig", newline="") as stream:
        right = sum(truth[Path(row["path"]).name] == row["label"] for row in csv.DictReader(stream))
    measured = table(
        ["Minutes to a model", "Images kept aside", "Classified correctly"],
        [[f"{minutes:.1f}", str(len(truth)), str(right)]],
    )
    print(markdown(measured))
    update_manual({"own-images": measured})


if __name__ == "__main__":
    main()
