"""What the keys of older manifests mean today."""

from collections.abc import Iterator

from pydantic.fields import FieldInfo

from actune.schema import Added, Formerly, Settings
from actune.training.settings import EXECUTION_ONLY
from actune.workflow.planning.flat import Flat, flatten
from actune.workflow.planning.job import Job


def in_todays_terms(stored: Flat, job: Job) -> Flat:
    """With renamed settings under their new keys, and added ones at the value that their absence meant."""
    if "skipped" in stored:
        return stored
    for key, mark in _marks(job):
        if isinstance(mark, Formerly):
            stored = _renamed(stored, _sibling(key, mark.name), key)
        else:
            stored = flatten({key: mark.meant}) | stored
    return stored


def before_all_changes(settings: Flat, job: Job) -> Flat:
    """The reverse of `in_todays_terms`. An added setting stays if no earlier release could have meant its value."""
    for key, mark in reversed(list(_marks(job))):
        if isinstance(mark, Formerly):
            settings = _renamed(settings, key, _sibling(key, mark.name))
        else:
            meant = flatten({key: mark.meant}).items()
            settings = {name: value for name, value in settings.items() if (name, value) not in meant}
    return settings


def defaults(job: Job) -> Flat:
    optional = {key: field for key, field in _fields(job) if not field.is_required()}
    return flatten({key: field.get_default(call_default_factory=True) for key, field in optional.items()})


def _marks(job: Job) -> Iterator[tuple[str, Added | Formerly]]:
    for key, field in _fields(job):
        for kind in (Formerly, Added):
            yield from ((key, mark) for mark in field.metadata if isinstance(mark, kind))


def _fields(job: Job) -> Iterator[tuple[str, FieldInfo]]:
    schemas = {name: type(value) for name, value in job.settings.items() if isinstance(value, Settings)}
    pending = list((schemas | job.schemas).items())
    while pending:
        prefix, schema = pending.pop()
        for name, field in schema.model_fields.items():
            if name not in EXECUTION_ONLY:
                yield f"{prefix}.{name}", field
            if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
                pending.append((f"{prefix}.{name}", field.annotation))


def _sibling(key: str, name: str) -> str:
    return f"{key.rpartition('.')[0]}.{name}"


def _renamed(settings: Flat, old: str, new: str) -> Flat:
    """`old` may be a whole section."""
    return {
        new + key.removeprefix(old) if key == old or key.startswith(f"{old}.") else key: value
        for key, value in settings.items()
    }
