"""python -m benchmarks [PART...]: measures each part, and writes its table into the manual."""

import importlib
import sys

from benchmarks.figures import markdown, update_manual

USUAL, LONG = ("views", "training", "evaluation", "startup"), ("default", "memory", "scale")

if __name__ == "__main__":
    parts = sys.argv[1:] or USUAL
    if strangers := set(parts) - {*USUAL, *LONG}:
        sys.exit(f"Error: unknown part {min(strangers)!r}. Valid: {', '.join([*USUAL, *LONG])}.")
    for part in parts:
        measured = importlib.import_module(f"benchmarks.{part}").run()
        print(markdown(measured), flush=True)
        update_manual({part: measured})
