"""python -m benchmarks [PART...]: measures each part, and writes its table into the manual."""

import importlib
import os
import sys

from benchmarks.figures import markdown, update_manual

MODULES = {
    "few-labels": "few_labels.accuracy",
    "few-label-peers": "few_labels.peers",
    "names": "few_labels.names",
    "several-labels": "few_labels.several",
    "intervals": "few_labels.intervals",
    "looks": "few_labels.looks",
    "unusual": "few_labels.unusual",
    "usb": "few_labels.usb",
    "names-time": "few_labels.names_time",
    "rare-class": "few_labels.rare",
    "relabelling": "few_labels.relabelling",
    "many-images": "few_labels.many_images",
    "large-fits": "few_labels.large_fits",
    "few-label-checks": "few_labels.checks",
    "few-label-time": "few_labels.timing",
    "few-label-trust": "few_labels.trust",
    "page": "few_labels.page",
    "student": "few_labels.student",
    "student-many": "few_labels.student_many",
}
USUAL, LONG = ("views", "training", "evaluation", "startup"), ("default", "memory", "files", "scale", *MODULES)

if __name__ == "__main__":
    parts = sys.argv[1:] or USUAL
    if strangers := set(parts) - {*USUAL, *LONG}:
        sys.exit(f"Error: unknown part {min(strangers)!r}. Valid: {', '.join([*USUAL, *LONG])}.")
    for part in parts:
        measured = importlib.import_module(f"benchmarks.{MODULES.get(part, part)}").run()
        tables = {part: measured} if "rows" in measured else measured  # one, or several by name
        print("\n".join(map(markdown, tables.values())), flush=True)
        if part not in MODULES or "DATA" not in os.environ:  # the manual's tables are of the usual datasets
            update_manual(tables)
