"""Settings of the tables."""

from typing import Annotated

from pydantic import Field

from actune.schema import Settings


class Question(Settings):
    title: str
    # Each pair is compared by seed. A side is a method, or "method/objective" for a fine-tuned model.
    pairs: list[Annotated[list[str], Field(min_length=2, max_length=2)]]


class TableSettings(Settings):
    note: str = ""
    questions: list[Question] = Field(default_factory=list)
