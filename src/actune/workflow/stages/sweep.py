"""Lists where the results of each point of a sweep are."""

import json
from typing import Any

from actune.workflow.execution.task import Task

FORMAT = 1


def run(task: Task, points: list[dict[str, Any]]) -> None:
    listed = [
        {"values": point["values"], "folders": {name: task.input(name).as_posix() for name in point["jobs"]}}
        for point in points
    ]
    (task.out / "sweep.json").write_text(json.dumps({"format": FORMAT, "points": listed}, indent=1))
