"""Checks a GPU against the CPU, trains and scores ResNet-18 with ACT, runs every stage, and times several things.

It needs no Snakemake, DVC or MLflow. Each part is saved in figures.json under --out as soon as it ends, and a part
that fails leaves the others to run. The same command goes on where it stopped.
"""

import argparse
import sys
import time
import traceback
from pathlib import Path

import torch

from actune.errors import ActuneError
from benchmarks import cifar
from benchmarks.figures import add_tables, markdown, read_tables
from benchmarks.gpu import agreement, few_labels, speed, stages, timed_run
from benchmarks.gpu.setup import Setup
from benchmarks.measuring import hardware, isolated

# The most valuable first, each with its share of the time that is left when it begins.
PARTS = {
    "agreement": (agreement.run, 1),
    "training": (timed_run.run, 7),
    "stages": (stages.run, 1),
    "speed": (speed.run_paper, 1),
    "speed-small": (speed.run_small, 1),
    "few-labels": (few_labels.run, 1),
}
MODES = ["graphs", "kernels", "none"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="of this call; no part begins after them")
    parser.add_argument("--epochs", type=int, help="of the whole run, set by its first call; by default, what fits")
    parser.add_argument("--data", type=Path, help=cifar.HELP)
    parser.add_argument("--backbone", action="append", default=[], help="for few-labels; offline, give a path")
    parser.add_argument("--out", type=Path, default=Path(".actune/gpu"))
    parser.add_argument("--compile", nargs="+", choices=MODES, default=MODES, help="training takes the first")
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, with a tiny encoder")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    deadline = time.time() + 60 * arguments.minutes
    if not arguments.rehearse and not torch.cuda.is_available():
        sys.exit("Error: torch finds no GPU. --rehearse runs the same steps on the CPU.")
    out = arguments.out / "rehearsal" if arguments.rehearse else arguments.out
    figures, failed = out / "figures.json", []
    print(hardware(), flush=True)

    waiting = [name for name in PARTS if name in arguments.parts and f"gpu-{name}" not in read_tables(figures)]
    for position, name in enumerate(waiting):
        run, share = PARTS[name]
        if (left := deadline - time.time()) <= 0:
            break
        own_deadline = time.time() + left * share / sum(PARTS[later][1] for later in waiting[position:])
        setup = Setup(
            arguments.rehearse,
            arguments.compile,
            arguments.data,
            out,
            arguments.epochs,
            own_deadline,
            arguments.backbone,
        )
        try:
            table = isolated(run, setup)  # after some of CUDA's errors a process cannot use the GPU again
        except Exception as error:
            out.mkdir(parents=True, exist_ok=True)
            (out / f"{name}-failure.txt").write_text(traceback.format_exc())
            cause = error if isinstance(error, ActuneError) else repr(error)
            print(f"{name} failed: {cause}\nThe details are in {out / name}-failure.txt", flush=True)
            failed.append(name)
            continue
        if table:
            (out / f"{name}-failure.txt").unlink(missing_ok=True)
            add_tables(figures, {f"gpu-{name}": table})
            print(f"\n{markdown(table)}", flush=True)

    if unfinished := [name for name in waiting if f"gpu-{name}" not in read_tables(figures)]:
        print(f"Not finished: {', '.join(unfinished)}. The same command goes on.")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
