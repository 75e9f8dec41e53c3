"""Tables as JSON: a list of records, JSON Lines, Label Studio's export, or one object from names to labels."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from actune.data.folders.finding import SUFFIXES
from actune.data.folders.tables.cells import BadTable, Reading, Row, clean, one_of

START = re.compile(r'\s*(\[\s*)?\{\s*["}]')
BETWEEN_RECORDS = re.compile(r"[\s,\[\]]*")
MAX_KEYS = 10_000
DECODER = json.JSONDecoder(parse_int=str, parse_float=str)  # labels stay text


def read_records(path: Path, text: str) -> Reading:
    keys: dict[str, None] = {}
    for record in _records(path, text):
        keys |= dict.fromkeys(record)
        if len(keys) > MAX_KEYS:
            raise BadTable(path, f"its records have more than the limit of {MAX_KEYS:,} different keys.")

    def rows() -> Iterator[tuple[int, Row]]:
        yield 0, list(keys)
        for number, record in enumerate(_records(path, text), 1):
            yield number, [record.get(key, "") for key in keys]

    return Reading(rows, has_header=True)


def as_cell(value: Any) -> str:
    if isinstance(value, dict) and "choices" in value:
        return as_cell(value["choices"])
    if isinstance(value, dict) and isinstance(paths := value.get("taxonomy"), list):
        return one_of(" > ".join(map(str, steps)) if isinstance(steps, list) else "" for steps in paths)
    if isinstance(value, list):
        return one_of(map(as_cell, value))
    if isinstance(value, bool):
        return json.dumps(value)
    return clean(value) if isinstance(value, str) else ""


def _records(path: Path, text: str) -> Iterator[dict[str, str]]:
    """One at a time, since all together would take ten times the text's memory."""
    place = 0
    while (gap := BETWEEN_RECORDS.match(text, place)) and gap.end() < len(text):
        try:
            value, place = DECODER.raw_decode(text, gap.end())
            yield from _flattened(value)
        except json.JSONDecodeError as error:
            raise BadTable(path, f"line {error.lineno}: it is not valid JSON ({error.msg}).") from None
        except (AttributeError, TypeError, RecursionError):
            line = text.count("\n", 0, gap.end()) + 1
            raise BadTable(path, f"line {line}: this is no record of an image and its label.") from None
    if text.lstrip().startswith("[") and not text.rstrip().endswith("]"):
        raise BadTable(path, "its list of records is not closed. Was the file cut short?")


def _flattened(record: dict[str, Any]) -> Iterator[dict[str, str]]:
    if isinstance(record.get("data"), dict) and "annotations" in record:
        yield {key: as_cell(value) for key, value in record["data"].items()} | _choices(record["annotations"])
    elif any(key.lower().endswith(SUFFIXES) for key in record.keys()):  # noqa: SIM118 - an error, if it is no object
        yield from ({"file": clean(name), "label": as_cell(label)} for name, label in record.items())
    else:
        yield {key: as_cell(value) for key, value in record.items()}


def _choices(annotations: list[Any]) -> dict[str, str]:
    """Of a task in Label Studio, by the name of the question. Its predictions are not labels."""
    answers = defaultdict(list)
    for annotation in annotations:
        for result in [] if annotation.get("was_cancelled") else annotation.get("result", []):
            if answer := as_cell(result.get("value")):
                answers[str(result.get("from_name", "choice"))].append(answer)
    return {question: one_of(given) for question, given in answers.items()}
