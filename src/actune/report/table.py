"""A table, and its forms as plain text, Markdown and LaTeX. Every form escapes its text."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from actune.report.statistics import Estimate

LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "–": "--",
    "\n": " ",
}


@dataclass(frozen=True)
class Cell:
    text: str
    bold: bool = False
    estimate: Estimate | None = None
    jobs: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    caption: str
    header: list[str]
    rows: list[list[Cell]]
    labels: int = 1  # how many columns name the row

    def plain(self) -> str:
        grid = self._padded(lambda cell: cell.text + "*" * cell.bold)
        return "\n".join([self.title, *("  " + "   ".join(row).rstrip() for row in grid)])

    def markdown(self) -> str:
        header, *rows = self._padded(lambda cell: ("**{}**" if cell.bold else "{}").format(escape_markdown(cell.text)))
        rule = ["-" * max(2, len(text) - 1) + ("-" if i < self.labels else ":") for i, text in enumerate(header)]
        lines = [f"| {' | '.join(row)} |" for row in [header, rule, *rows]]
        return "\n".join([f"## {self.title}", "", *lines, "", self.caption, ""])

    def latex(self) -> str:
        header, *rows = self._padded(
            lambda cell: (r"\textbf{{{}}}" if cell.bold else "{}").format(escape_latex(cell.text))
        )
        return "\n".join(
            [
                r"% Needs \usepackage{booktabs}",
                r"\begin{table}\centering",
                rf"\caption{{{escape_latex(self.title)}. {escape_latex(self.caption.replace('`', ''))}}}",
                rf"\begin{{tabular}}{{{'l' * self.labels}{'r' * (len(header) - self.labels)}}}\toprule",
                " & ".join(header) + r" \\ \midrule",
                *(" & ".join(row) + r" \\" for row in rows),
                "\\bottomrule\\end{tabular}\n\\end{table}\n",
            ]
        )

    def _padded(self, show: Callable[[Cell], str]) -> list[list[str]]:
        grid = [[show(cell) for cell in row] for row in [[Cell(text) for text in self.header], *self.rows]]
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        return [
            [text.ljust(widths[i]) if i < self.labels else text.rjust(widths[i]) for i, text in enumerate(row)]
            for row in grid
        ]


def escape_markdown(text: str) -> str:
    # An underscore inside a word is plain text already.
    return re.sub(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.splitlines()))


def escape_latex(text: str) -> str:
    return "".join(LATEX.get(character, character) for character in text)
