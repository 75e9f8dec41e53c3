"""python -m benchmarks [PART...]"""

import importlib
import sys

from benchmarks.measuring import hardware

USUAL, LONG = ("views", "training", "evaluation", "startup"), ("memory", "scale")

if __name__ == "__main__":
    parts = sys.argv[1:] or USUAL
    if strangers := set(parts) - {*USUAL, *LONG}:
        sys.exit(f"Error: unknown part {min(strangers)!r}. Valid: {', '.join([*USUAL, *LONG])}.")
    print(hardware())
    for part in parts:
        importlib.import_module(f"benchmarks.{part}").run()
