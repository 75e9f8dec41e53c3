"""Tables as JSON: records, one object from names to labels, and the exports of Label Studio and FiftyOne."""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from actune.data.class_names import plain_spelling
from actune.data.folders.finding import SUFFIXES
from actune.data.folders.tables.cells import BadTable, EmptyList, Fault, Reading, Row, clean, listed, not_read

START = re.compile(r'\s*(\[\s*)?\{\s*["}]')
BETWEEN_RECORDS = re.compile(r"[\s,\[\]]*")
MAX_KEYS = 10_000
DECODER = json.JSONDecoder(parse_int=str, parse_float=str)  # labels stay text
IN_A_CELL = re.compile(r"""\[\s*(['"{\d].*)?\]|\{\s*(['"].*)?\}""", re.DOTALL)
# By the keys that mark them.
OTHER_EXPORTS = {
    ("images", "annotations"): "COCO's JSON",
    ("shapes", "imagePath"): "LabelMe's JSON",
    ("_via_img_metadata",): "a project of the VGG Image Annotator",
    ("items", "categories"): "Datumaro's JSON",
    ("samples",): "a whole FiftyOne dataset",
}


class Answer(str):
    """The name of a question in Label Studio, as against a key of what was imported."""


class Answered(dict[str, str]):
    """A task that someone has submitted in Label Studio. Where they chose nothing, the image has no class."""


def read_records(path: Path, text: str) -> Reading:
    keys: dict[str, None] = {}
    answers: dict[str, None] = {}
    for record in _records(path, text):
        keys |= dict.fromkeys(record)
        answers |= {key: None for key in record if isinstance(key, Answer)}
        if len(keys) > MAX_KEYS:
            raise BadTable(path, f"its records have more than the limit of {MAX_KEYS:,} different keys.")

    def rows() -> Iterator[tuple[int, Row]]:
        yield 0, list(keys)
        for number, record in enumerate(_records(path, text), 1):
            unchosen = dict.fromkeys(answers if isinstance(record, Answered) else (), EmptyList())
            yield number, [record.get(key, unchosen.get(key, "")) for key in keys]

    return Reading(rows, has_header=True, answers=tuple(answers))


def unpacked(cell: str) -> str:
    """Gives the label in a cell that holds a list or an object, as pandas, Label Studio and VIA write them."""
    if not IN_A_CELL.fullmatch(cell):
        return cell
    for parse in (DECODER.decode, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return as_cell(parse(cell))
    return cell


def as_cell(value: Any) -> str:
    if isinstance(value, dict) and "choices" in value:
        return as_cell(value["choices"])
    if isinstance(value, dict) and isinstance(paths := value.get("taxonomy"), list):
        return listed(" > ".join(map(str, steps)) if isinstance(steps, list) else "" for steps in paths)
    if isinstance(value, dict):
        return _attribute(value)
    if isinstance(value, list):
        return listed(map(as_cell, value))
    if isinstance(value, bool):
        return json.dumps(value)
    return clean(str(value)) if isinstance(value, str | int) else ""


def _attribute(attributes: dict[str, Any]) -> str:
    """Gives the one value of an object such as {"animal": "deer"}, or the ticked one of {"deer": true}."""
    if attributes and all(isinstance(value, bool) for value in attributes.values()):
        return listed(name for name, is_ticked in attributes.items() if is_ticked)
    filled = {name: cell for name, value in attributes.items() if (cell := as_cell(value))}
    if filled.keys() <= {"label", "confidence", "attributes"}:
        return filled.get("label", "")
    if len(filled) > 1:
        return Fault(
            f"its label holds several values ({', '.join(map(str, filled))}); give the class a column of its own"
        )
    return next(iter(filled.values()))


def _records(path: Path, text: str) -> Iterator[dict[str, str]]:
    """Gives the records one at a time, since all together would take ten times the text's memory."""
    place = 0
    while (gap := BETWEEN_RECORDS.match(text, place)) and gap.end() < len(text):
        try:
            value, place = DECODER.raw_decode(text, gap.end())
            yield from _flattened(path, value)
        except json.JSONDecodeError as error:
            raise BadTable(path, f"line {error.lineno}: it is not valid JSON ({error.msg}).") from None
        except (AttributeError, TypeError, RecursionError):
            line = text.count("\n", 0, gap.end()) + 1
            raise BadTable(path, f"line {line}: this is no record of an image and its label.") from None
    if text.lstrip().startswith("[") and not text.rstrip().endswith("]"):
        raise BadTable(path, "its list of records is not closed. Was the file cut short?")


def _flattened(path: Path, record: dict[str, Any]) -> Iterator[dict[str, str]]:
    if isinstance(record.get("data"), dict) and "annotations" in record:
        submitted = [each for each in record["annotations"] if not each.get("was_cancelled")]
        answers = _choices(submitted)
        cells = {key: as_cell(value) for key, value in record["data"].items() if key not in answers} | answers
        yield Answered(cells) if submitted else cells
    elif isinstance(record.get("labels"), dict) and record.keys() <= {"classes", "labels", "info"}:
        yield from _fiftyone(path, record)
    elif other := next((name for marks, name in OTHER_EXPORTS.items() if _has_parts(record, marks)), None):
        raise not_read(path, other)
    elif any(key.lower().endswith(SUFFIXES) for key in record):
        yield from ({"file": clean(name), "label": as_cell(label)} for name, label in record.items())
    else:
        yield {key: as_cell(value) for key, value in record.items()}


def _has_parts(record: dict[str, Any], keys: tuple[str, ...]) -> bool:
    return record.keys() >= set(keys) and isinstance(record[keys[0]], list | dict)


def _fiftyone(path: Path, export: dict[str, Any]) -> Iterator[dict[str, str]]:
    """Reads FiftyOne's labels, whose names lack extensions, and which may be places in its list of classes."""
    classes = {str(place): clean(name) for place, name in enumerate(export.get("classes") or [])}
    for name, target in export["labels"].items():
        if isinstance(target, list) and any("bounding_box" in each for each in target):
            raise not_read(path, "FiftyOne's export for detection")
        labels = map(as_cell, target if isinstance(target, list) else [target])
        yield {"file": clean(name), "label": listed(classes.get(plain_spelling(label), label) for label in labels)}


def _choices(annotations: list[Any]) -> dict[str, str]:
    """Gives the answers to a task in Label Studio, by the name of the question. Its predictions are not labels."""
    answers = defaultdict(list)
    for annotation in annotations:
        for result in annotation.get("result", []):
            value = result.get("value") or {}
            if answer := as_cell(value) if value.keys() & {"choices", "taxonomy"} else "":
                answers[Answer(result.get("from_name", "choice"))].append(answer)
    return {question: _agreed(given) for question, given in answers.items()}


def _agreed(answers: list[str]) -> str:
    if len(distinct := list(dict.fromkeys(answers))) > 1:
        return Fault(f"its annotations disagree ({', '.join(distinct)}); keep one of them")
    return answers[0]
