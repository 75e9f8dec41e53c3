"""Draws the report's figures."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from actune.report.pivot import label
from actune.report.statistics import by_seed, estimate

rcParams.update({"font.size": 9, "axes.spines.top": False, "axes.spines.right": False, "text.parse_math": False})
rcParams["pdf.fonttype"] = 42  # publishers refuse Type 3 fonts


@dataclass(frozen=True)
class Picture:
    name: str  # of its file
    title: str
    png: bytes
    pdf: bytes | None = None  # of a chart that may go into a paper


def finish(figure: Figure, name: str, title: str, with_pdf: bool = False) -> Picture:
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=110, metadata={"Software": None})
    if with_pdf:
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(name, title, png.getvalue(), pdf.getvalue() or None)


def make_figures(rows: pd.DataFrame, curves: pd.DataFrame) -> list[Picture]:
    """Draws the training curves and the few-shot scores. `curves` has the columns of a result row, and `epoch`."""
    loss = curves[(curves["metric"] == "loss") & curves["seed"].notna()]  # a student's is only in MLflow
    few = rows[(rows["metric"] == "top1") & (rows["protocol"] != "finetune") & rows["shots"].notna()]
    knn, accuracy = (
        curves[curves["metric"].isin(["val_knn_top1", "train_knn_top1"])],
        curves[curves["metric"] == "val_top1"],
    )
    asked = {"val_knn_top1": "validation images", "train_knn_top1": "training images that do not vote"}
    knn_title = f"5-NN accuracy while pretraining, %, on {' or '.join(map(asked.__getitem__, knn['metric'].unique()))}"
    figure_4 = "Validation accuracy while fine-tuning, % (UBGEAN's Figure 4)"
    specifications = [
        (loss[loss["objective"] == ""], "pretraining_loss", "Pretraining loss", "epoch", "method", "method"),
        (knn, "pretraining_knn", knn_title, "epoch", "dataset", "method"),
        (loss[loss["objective"] != ""], "finetuning_loss", "Fine-tuning loss", "epoch", "method", "objective"),
        (accuracy, "finetuning_accuracy", figure_4, "epoch", "method", "objective"),
        (few, "few_shot", "Few-shot test accuracy, %", "shots", "protocol", "method"),
    ]
    return [_panels(*specification) for specification in specifications if len(specification[0])]


def _panels(rows: pd.DataFrame, name: str, title: str, x: str, panel: str, line: str) -> Picture:
    titles = [
        dataset if panel == "dataset" else f"{dataset}: {label(panel, value)}"
        for dataset, value in zip(rows["dataset"], rows[panel], strict=True)
    ]
    points = rows.assign(panel=titles, series=rows[line], x=rows[x])
    return chart(points, name, title, "labels per class" if x == "shots" else x, legend=line != panel)


def chart(points: pd.DataFrame, name: str, title: str, x_label: str, legend: bool = True) -> Picture:
    """Draws `points`, which has the columns panel, series, x, seed and value. `x` holds numbers, or texts."""
    panels = list(points.groupby("panel", sort=False))
    across = min(len(panels), 3 if len(panels) < 7 else 4)
    down = -(-len(panels) // across)
    figure = Figure(figsize=(3.4 * across, 2.6 * down + 0.3), layout="constrained")
    colours = {value: f"C{number}" for number, value in enumerate(points["series"].unique())}
    for position, (panel, group) in enumerate(panels, 1):
        axes = figure.add_subplot(down, across, position, title=panel, xlabel=x_label)
        places = _mark_x(axes, list(group["x"].unique()), is_count=x_label == "epoch")
        if group["value"].min() > 0 and group["value"].max() > 100 * group["value"].min() and x_label != "epoch":
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
        for series, own in group.groupby("series", sort=False):
            _band(axes, own.assign(x=own["x"].map(places)), str(series), colours[series])
    if legend and any(colours):
        lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
        figure.legend(
            handles=lines.values(), loc="outside lower center", ncols=min(len(lines), 2 * across), frameon=False
        )
    title += "; bands are 95% intervals over seeds" if points["seed"].nunique() > 1 else ""
    return finish(figure, name, title, with_pdf=True)


def _mark_x(axes: Axes, values: list[Any], is_count: bool) -> dict[Any, float]:
    """Marks the x axis, and returns the place of each value."""
    if any(isinstance(value, str) for value in values):
        axes.set_xticks(range(len(values)), values)
        return {value: place for place, value in enumerate(values)}
    if is_count:
        axes.locator_params(axis="x", integer=True)
    else:
        if min(values) > 0 and max(values) >= 5 * min(values):
            axes.set_xscale("log")
        axes.set_xticks(values, [f"{value:g}" for value in values])
        axes.minorticks_off()
    return {value: value for value in values}


def _band(axes: Axes, points: pd.DataFrame, name: str, colour: str) -> None:
    estimates = {position: estimate(by_seed(group)) for position, group in points.groupby("x")}
    positions = np.array(list(estimates), float)
    means, margins = np.array([(point.mean, point.margin or 0) for point in estimates.values()]).T
    axes.plot(positions, means, label=name, color=colour, marker="." if len(means) < 20 else None)
    axes.fill_between(positions, means - margins, means + margins, color=colour, alpha=0.15, linewidth=0)


def view_grid(dataset: str, images: np.ndarray, views: np.ndarray) -> Picture:
    """Draws `images`, (N, H, W, 3), above their `views`, (N, V, H, W, 3)."""
    figure = Figure(figsize=(0.8 * len(images), 0.8 * (1 + views.shape[1])))
    grid = figure.subplots(1 + views.shape[1], len(images), squeeze=False)
    figure.subplots_adjust(0, 0, 1, 1, 0.05, 0.05)
    for column, image, own_views in zip(grid.T, images, views, strict=True):
        for axes, picture in zip(column, [image, *own_views], strict=True):
            axes.imshow(picture)
            axes.axis("off")
    return finish(figure, f"views_{dataset}", f"Training images of {dataset} (top row) and their cached views")
