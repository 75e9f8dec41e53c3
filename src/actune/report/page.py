"""A report, and the files that show it."""

import base64
import re
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import pandas as pd
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup, escape

from actune.report.figures import Picture
from actune.report.latex import as_latex
from actune.report.review import Review
from actune.report.settings import TableSettings
from actune.report.table import SPREADS, Table, escape_markdown
from actune.report.tables import HEADLINES

CODE = re.compile(r"`((?:actune |--)[^`]+|[a-z_.]+)`")  # not just any backticks, which a class's name may hold
FIGURES_IN_MARKDOWN = ("finetuning_accuracy", "few_shot", "sweep_", "theory_")


@dataclass
class Report:
    name: str
    settings: TableSettings
    tables: list[Table]
    pictures: list[Picture]
    runs: dict[str, str]  # job: MLflow run id
    warnings: list[str] = field(default_factory=list)
    review: Review | None = None
    places: dict[str, str] = field(default_factory=dict)  # further outputs to point to
    # The Markdown copy leaves out these and the date, so that a run with the same results changes nothing in it.
    timings: list[str] = field(default_factory=list)

    @property
    def how_to_read(self) -> str:
        if not any(table.has_means_over_seeds for table in self.tables):
            return ""
        return (
            f"A cell is the mean ± {SPREADS[self.settings.spread]} over seeds, with the count of seeds in brackets; "
            + "a difference always has its 95% interval, and " * (self.settings.spread != "interval")
            + "one seed gives no interval. Bold marks a lead over every rival, by intervals paired by seed."
        )

    def write(self, out: Path) -> None:
        self.tables = [table.styled(self.settings) for table in self.tables]
        texts = {"report.html": self._html(), "results.md": self._markdown(), "cells.csv": self._cells()}
        for table in [*self.tables, *(self.review.tables if self.review else [])]:
            texts[f"{table.name}.md"] = table.markdown() + f"\n{self.how_to_read}\n" * table.has_means_over_seeds
            texts[f"{table.name}.tex"] = as_latex(table, self.settings, self.name)
        for name, text in texts.items():
            (out / name).write_text(text, encoding="utf-8", errors="backslashreplace")
        for picture in [*self.pictures, *(self.review.pictures if self.review else [])]:
            (out / f"{picture.name}.png").write_bytes(picture.png)
            if picture.pdf:
                (out / f"{picture.name}.pdf").write_bytes(picture.pdf)

    def summary(self, folder: Path) -> str:
        further = [table.plain() for table in self.tables if table.name.startswith(("sweep_", "theory_"))]
        if self.review:
            contest = [table.plain() for table in self.review.tables if table.name in ("contest", "student")]
            steps = "\n".join(["What to do next:", *(f"- {step}" for step in self.review.steps)])
            verdict = "\n".join([self.review.verdict, *self.review.details, *self.timings])
            headlines = [*contest, *further, verdict, steps]
        else:
            headlines = [table.plain() for table in self.tables if table.name in HEADLINES]
            headlines += further
            spread = "95% interval" if self.settings.spread == "interval" else "standard deviation"
            legend = f"A cell has the mean, its {spread} and, in brackets, the number of seeds. A * marks a real lead."
            headlines += [legend] if headlines else []
        places = self.places | {
            "Report": str(folder / "report.html"),
            "Numbers": f"{folder / 'results.csv'}, with Markdown and LaTeX tables beside it",
            "Runs": 'mlflow ui, under "Model training"',
        }
        where = "\n".join(f"{what + ':':10}{place}" for what, place in places.items())
        return "\n" + "\n\n".join([*headlines, *(f"Warning: {text}" for text in self.warnings), where])

    def _html(self) -> str:
        environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
        environment.filters["with_code"] = lambda text: Markup(CODE.sub(r"<code>\1</code>", str(escape(text))))
        template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
        return template.render(report=self, today=date.today())

    def _markdown(self) -> str:
        opening, tables = [f"# Results: {self.name}"], self.tables
        if review := self.review:
            steps = "\n".join(f"- {_in_markdown(step)}" for step in review.steps)
            opening += [
                *map(_in_markdown, [review.about, review.verdict]),
                steps,
                _in_markdown(" ".join(review.details)),
            ]
            tables = [*review.tables, *tables]
        opening += [self.settings.note.strip(), self.how_to_read]
        opening += [f"Warning: {escape_markdown(text)}" for text in self.warnings]
        figures = [
            f"## {p.title}\n\n![{p.title}]({p.name}.png)"
            for p in self.pictures
            if p.name.startswith(FIGURES_IN_MARKDOWN)
        ]
        return "\n\n".join(filter(None, [*opening, *(table.markdown().strip() for table in tables), *figures])) + "\n"

    def _cells(self) -> str:
        """Each cell that was measured, with the jobs and MLflow runs behind it."""
        records = [
            {
                "table": table.name,
                "row": " / ".join(name.text for name in row[: table.labels]),
                "column": column,
                **(vars(cell.estimate) if cell.estimate else {}),
                "jobs": " ".join(cell.jobs),
                "mlflow_runs": " ".join(self.runs[job] for job in cell.jobs),
            }
            for table in self.tables
            for row in table.rows
            for column, cell in zip(table.header, row, strict=True)
            if cell.jobs
        ]
        columns = ["table", "row", "column", "mean", "margin", "seeds", "jobs", "mlflow_runs"]
        return str(pd.DataFrame(records, columns=columns).astype({"seeds": "Int64"}).to_csv(index=False))


def _in_markdown(text: str) -> str:
    """Escapes all but the commands, which stand between backticks."""
    return "".join(f"`{part}`" if place % 2 else escape_markdown(part) for place, part in enumerate(CODE.split(text)))
