"""Labels of images that have several classes, or that are known to have none."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Self

JOIN, NO_CLASS = ";", "(none)"


class Several(str):
    """A label with any number of classes but one. As text it shows them, so it counts and sorts as other labels do."""

    classes: tuple[str, ...]

    def __new__(cls, classes: Iterable[str]) -> Self:
        names = tuple(sorted(set(classes)))
        label = super().__new__(cls, JOIN.join(names) or NO_CLASS)
        label.classes = names
        return label

    def __getnewargs__(self) -> tuple[tuple[str, ...]]:  # type: ignore[override]
        return (self.classes,)


def label_of(classes: Iterable[str]) -> str:
    label = Several(classes)
    return label.classes[0] if len(label.classes) == 1 else label


def classes_in(label: str | None) -> tuple[str, ...]:
    return label.classes if isinstance(label, Several) else (label,) if label else ()


def all_classes_in(labels: Iterable[str | None]) -> list[str]:
    return [name for label in labels for name in classes_in(label)]


def respelt(label: str, spell: Callable[[str], str | None]) -> str:
    """Changes each class's name, and drops those that `spell` gives none for. With no class left, it is no label."""
    names = [name for name in map(spell, classes_in(label)) if name]
    return label_of(names) if names or (label and not classes_in(label)) else ""


def split_label(label: str, separator: str) -> str:
    parts = [part.strip() for name in classes_in(label) for part in name.split(separator)]
    return label_of(filter(None, parts)) if any(parts) else label


def why_not_one_of_several(name: str) -> str | None:
    """Says why a class cannot have this name where an image may have several."""
    if JOIN in name:
        return f"The class {name!r} needs another name, because {JOIN!r} joins an image's classes."
    return f"The class {name!r} needs another name, because that stands for no class." if name == NO_CLASS else None


def written(label: str) -> str:
    """Gives text that `read` turns into the same label, whatever its classes are called."""
    is_list = isinstance(label, Several) or label.startswith("[")
    return json.dumps(classes_in(label), ensure_ascii=False) if is_list else label


def read(text: str) -> str:
    if text.startswith("["):
        with suppress(ValueError, RecursionError):
            if all(isinstance(name, str) and name for name in json.loads(text)):
                return label_of(json.loads(text))
    return text
