"""Settings of the tables."""

from typing import Annotated, Literal

from pydantic import Field

from actune.schema import Added, Settings


class Question(Settings):
    title: str
    # Each pair is compared by seed. A side is a method, or "method/objective" for a fine-tuned model.
    pairs: list[Annotated[list[str], Field(min_length=2, max_length=2)]]


class TableSettings(Settings):
    note: str = ""
    questions: list[Question] = Field(default_factory=list)
    spread: Annotated[Literal["interval", "deviation"], Added(meant="interval")] = "interval"  # what follows a ±
    digits: Annotated[Annotated[int, Field(ge=0, le=6)] | None, Added(meant=None)] = None  # of a score, after the point
    # What LaTeX calls a method, an objective or a dataset.
    names: Annotated[dict[str, str], Added(meant={})] = Field(default_factory=dict)
