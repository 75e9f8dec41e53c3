"""The audit of a user's folder, as `actune inspect` and `actune init --images` show it."""

import json
from pathlib import Path
from typing import Any

from actune.data.decoding import Decoding
from actune.data.folders.findings import Problem
from actune.data.folders.pictures import Pictures
from actune.data.folders.survey import Survey, survey_folder
from actune.data.folders.tables.cells import BadTable
from actune.data.settings import FolderSettings
from actune.errors import ActuneError
from actune.progress import printable
from actune.schema import validate
from actune.workflow.execution.runner import available_cores

MAY_BE_FALSE = ("folder_column", "group_column", "split_column", "label_separator")
TEXT_SETTINGS = ("path_column", "label_column", *MAY_BE_FALSE, "group_pattern", "sheet", "separator", "encoding")


def folder_settings(
    images: Path, labels: list[Path] | None, assignments: list[str] | None, classes: list[str] | None = None
) -> FolderSettings:
    """Each of the `classes` is NAME or NAME=DESCRIPTION."""
    values: dict[str, Any] = {
        "images": str(images.expanduser().resolve()),
        "labels": [str(table.expanduser().resolve()) for table in labels or []],
        "folders_are_classes": not labels,
    }
    if classes:
        values["classes"] = {
            name.strip(): text.strip() or None for name, _, text in (each.partition("=") for each in classes)
        }
    for assignment in assignments or []:
        key, _, text = assignment.partition("=")
        values[key] = _value(key, text)
    return validate(FolderSettings, values)


def _value(key: str, text: str) -> Any:
    if key in MAY_BE_FALSE and text.lower() == "false":
        return False
    if key in TEXT_SETTINGS:
        return text.replace("\\t", "\t")
    if key == "no_label":
        return [word.strip(" '\"") for word in text.removeprefix("[").removesuffix("]").split(",") if word.strip()]
    try:
        return json.loads(f"[{text.strip('[]')}]" if key == "bands" else text.lower())
    except ValueError:
        return text


def run_audit(folder: FolderSettings, pictures: Pictures | None = None) -> Survey:
    """Audits the folder. A fault that prevents this, such as an unreadable label table, is the one finding."""
    try:
        return survey_folder(folder, available_cores(), pictures=pictures)
    except BadTable as error:
        return Survey(problems=[Problem(str(error.path), error.reason, stops_training=True)])
    except ActuneError as error:
        return Survey(problems=[Problem(folder.images, str(error), stops_training=True)])


def audit_for_scoring(folder: FolderSettings, decoding: Decoding, several: bool) -> tuple[Survey, list[str]]:
    """Gives the audit, and its findings in words. Unreadable files are left out, but a doubtful label is an error.

    `several` says whether the model gives an image any number of classes.
    """
    lenient = folder.model_copy(update={"skip_unreadable": True} | ({"several_labels": True} if several else {}))
    survey = survey_folder(lenient, available_cores(), for_training=False, decoding=decoding)
    if survey.blockers:
        raise ActuneError("\n".join(printable(f"{problem.path}: {problem.reason}") for problem in survey.blockers))
    findings = [
        *survey.notes,
        *survey.passed_over.lines(),
        *(f"{each.path}: {each.reason}" for each in survey.problems),
    ]
    if survey.files[None]:
        findings.append(f"{survey.files[None]:,} images have no label, and are left out.")
    if len(splits := {split for label, split in survey.pictures if label is not None and split}) > 1:
        findings.append(f"All of {', '.join(sorted(splits))} is scored. To score one, name its folder.")
    return survey, findings


def audit_json(survey: Survey) -> str:
    passed_over = [
        Problem(path, f"passed over: {reason}")
        for reason, paths in survey.passed_over.by_reason.items()
        for path in sorted(paths)
    ]
    audit = {
        "classes": survey.files_by_class,
        "unlabelled": survey.files[None],
        "passed_over": len(passed_over),
        "intensity_window": survey.window,
        "notes": survey.notes,
        "problems": [vars(problem) for problem in survey.problems + passed_over],
    }
    return json.dumps(audit, indent=2)


def audit_text(survey: Survey) -> str:
    lines = [f"{count:8,}  {name}" for name, count in survey.files_by_class.items()]
    lines += [f"{survey.files[None]:8,}  (no label)"] if survey.files else []
    lines += [*survey.notes, *survey.passed_over.lines()]
    for title, stops in [("Worth a look:", False), ("These stop training:", True)]:
        if problems := [problem for problem in survey.problems if problem.stops_training == stops]:
            lines += [title, *(f"  {problem.path}: {problem.reason}" for problem in problems)]
    if survey.blockers:
        lines.append(
            "Correct them, or give a setting that is named above, or skip_unreadable=true: as --set KEY=VALUE here, "
            "or under `folders` in params.yaml."
        )
    return "\n".join(map(printable, lines))
