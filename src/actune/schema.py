"""The base of all settings, and validation errors in the user's terms."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from actune.errors import ActuneError, unknown

Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Probability = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class Added:
    """Marks a setting that an earlier release lacked, as in `Annotated[bool, Added(meant=False)]`."""

    meant: Any  # the value that gives what that release did


@dataclass(frozen=True)
class Formerly:
    """Marks a renamed setting. Its old name keeps working in params.yaml, and in manifests."""

    name: str


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _take_former_names(cls, values: Any) -> Any:
        for name, field in cls.model_fields.items():
            for mark in field.metadata:
                if isinstance(mark, Formerly) and isinstance(values, dict) and mark.name in values:
                    values = dict(values)
                    values[name] = values.pop(mark.name)
        return values


S = TypeVar("S", bound=Settings)


def validate(model: type[S], values: Any, prefix: str = "") -> S:
    """Build `model` from `values`, or name every key at fault; `prefix` is where `values` stands."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = [_explain(model, detail, prefix) for detail in error.errors()]
        raise ActuneError("\n".join(dict.fromkeys(problems))) from None


def _explain(model: type[Settings], detail: ErrorDetails, prefix: str) -> str:
    # Pydantic adds the branch of a union to the location; the user wrote no such key.
    path = [str(part) for part in detail["loc"] if not str(part).startswith(("constrained-", "["))]
    key = ".".join(filter(None, [prefix, *path])) or "the top level"
    value = detail["input"]
    match detail["type"]:
        case "extra_forbidden":
            return f"{key}: {unknown('key', path[-1], _section_at(model, path[:-1]).model_fields)}"
        case "literal_error":
            choices = re.findall(r"'([^']+)'", detail["msg"])
            return f"{key}: {unknown('value', value, choices)}"
        case "missing":
            return f"{key}: this key is required."
        case "value_error":
            return f"{key}: {detail['ctx']['error']}"
        case "model_type" | "dict_type":
            return f"{key}: should be a mapping of keys to values, not {value!r}."
        case "string_pattern_mismatch":
            return f"{key}: {value!r} should be letters, digits, '_', '-' and '.', starting with a letter."
    return f"{key}: {detail['msg'].removeprefix('Input ')}, not {value!r}."


def _section_at(model: type[Settings], path: list[str]) -> type[Settings]:
    for part in path:
        if part in model.model_fields:  # otherwise a list index or a name of the user's
            annotation = model.model_fields[part].annotation
            for candidate in (annotation, *get_args(annotation)):
                if isinstance(candidate, type) and issubclass(candidate, Settings):
                    model = candidate
    return model
