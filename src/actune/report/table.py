"""Shows a table as plain text or as Markdown, which escapes its text."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from tabulate import tabulate

from actune.report.settings import TableSettings
from actune.report.statistics import Estimate

PUBLISHED = ", published"  # ends the heading of the column that follows ours
SPREADS = {"interval": "the half-width of its 95% t interval", "deviation": "its standard deviation"}


@dataclass(frozen=True)
class Cell:
    text: str
    bold: bool = False
    estimate: Estimate | None = None
    jobs: list[str] = field(default_factory=list)
    spec: str = ""  # the format of its estimate, if the text shows that. A difference has a sign
    is_counted: bool = True  # or else it is a single score, and no mean

    @classmethod
    def of(cls, estimate: Estimate, spec: str, bold: bool, jobs: list[str], is_counted: bool = True) -> "Cell":
        return cls("", bold, estimate, jobs, spec, is_counted).styled(TableSettings())

    @property
    def is_difference(self) -> bool:
        return self.spec.startswith("+")

    def spread(self, settings: TableSettings) -> str:
        """A difference always has its interval, by which it is judged."""
        return "interval" if self.is_difference else settings.spread

    def numbers(self, settings: TableSettings) -> tuple[str, str]:
        """Gives the mean, and what follows the ± if there is anything."""
        assert self.estimate is not None
        spec = self.spec if settings.digits is None else re.sub(r"\d+(?=f)", str(settings.digits), self.spec)
        spread = self.estimate.margin if self.spread(settings) == "interval" else self.estimate.deviation
        return f"{self.estimate.mean:{spec}}", "" if spread is None else f"{spread:{spec.lstrip('+')}}"

    def styled(self, settings: TableSettings) -> "Cell":
        if not (self.estimate and self.spec):
            return self
        count = f" ({self.estimate.seeds})" * self.is_counted
        return replace(self, text=" ± ".join(filter(None, self.numbers(settings))) + count)


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    caption: str
    header: list[str]
    rows: list[list[Cell]]
    labels: int = 1  # how many columns name the row
    groups: dict[int, str] = field(default_factory=dict)  # the dataset that starts each column's heading
    over: str = "seeds"  # what its means are over

    @property
    def estimated(self) -> list[Cell]:
        return [cell for row in self.rows for cell in row if cell.spec and cell.is_counted]

    @property
    def has_means_over_seeds(self) -> bool:
        return self.over == "seeds" and bool(self.estimated)

    def styled(self, settings: TableSettings) -> "Table":
        return replace(self, rows=[[cell.styled(settings) for cell in row] for row in self.rows])

    def plain(self) -> str:
        lines = self._tabulated("plain", lambda cell: cell.text + "*" * cell.bold).splitlines()
        return "\n".join([self.title, *(f"  {line}" for line in lines)])

    def markdown(self) -> str:
        grid = self._tabulated(
            "pipe", lambda cell: ("**{}**" if cell.bold else "{}").format(escape_markdown(cell.text))
        )
        return f"## {self.title}\n\n{grid}\n\n{self.caption}\n"

    @property
    def _sides(self) -> list[str]:
        return ["left" if column < self.labels else "right" for column in range(len(self.header))]

    def _shown(self, show: Callable[[Cell], str]) -> list[list[str]]:
        return [[show(cell) for cell in row] for row in [[Cell(text) for text in self.header], *self.rows]]

    def _tabulated(self, form: str, show: Callable[[Cell], str]) -> str:
        header, *rows = self._shown(show)
        return str(tabulate(rows, header, form, disable_numparse=True, colalign=self._sides if rows else None))


def escape_markdown(text: str) -> str:
    # An underscore inside a word is plain text already.
    return re.sub(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.splitlines()))
