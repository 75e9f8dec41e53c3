"""The report's figures."""

import io
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from actune.report.pivot import label
from actune.report.statistics import by_seed, estimate

rcParams.update({"font.size": 9, "axes.spines.top": False, "axes.spines.right": False, "text.parse_math": False})


@dataclass(frozen=True)
class Picture:
    name: str  # of its file
    title: str
    png: bytes


def finish(figure: Figure, name: str, title: str) -> Picture:
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=110, metadata={"Software": None})
    return Picture(name, title, stream.getvalue())


def make_figures(rows: pd.DataFrame, curves: pd.DataFrame) -> list[Picture]:
    """`curves` has the columns of a result row, and `epoch`."""
    loss = curves[curves["metric"] == "loss"]
    few = rows[(rows["metric"] == "top1") & (rows["protocol"] != "finetune") & rows["shots"].notna()]
    specifications = [
        (loss[loss["objective"] == ""], "pretraining_loss", "Pretraining loss", "epoch", "method", "method"),
        (loss[loss["objective"] != ""], "finetuning_loss", "Fine-tuning loss", "epoch", "method", "objective"),
        (
            curves[curves["metric"] == "val_top1"],
            "finetuning_accuracy",
            "Validation accuracy while fine-tuning, % (UBGEAN's Figure 4)",
            "epoch",
            "method",
            "objective",
        ),
        (few, "few_shot", "Few-shot test accuracy, %", "shots", "protocol", "method"),
    ]
    return [_panels(*specification) for specification in specifications if len(specification[0])]


def _panels(rows: pd.DataFrame, name: str, title: str, x: str, panel: str, line: str) -> Picture:
    groups = list(rows.groupby(["dataset", panel], sort=False))
    across = min(len(groups), 3 if len(groups) < 7 else 4)
    down = -(-len(groups) // across)
    figure = Figure(figsize=(3.4 * across, 2.6 * down), layout="constrained")
    colours = {value: f"C{number}" for number, value in enumerate(rows[line].unique())}
    for position, ((dataset, value), group) in enumerate(groups, 1):
        axes = figure.add_subplot(down, across, position)
        for series, points in group.groupby(line, sort=False):
            _band(axes, points, x, str(series), colours[series])
        axes.set(title=f"{dataset}: {label(panel, value)}", xlabel="labels per class" if x == "shots" else x)
        if x == "shots":
            shots = sorted(group[x].unique())
            axes.set_xscale("log")
            axes.set_xticks(shots, [str(count) for count in shots])
            axes.minorticks_off()
        else:
            axes.locator_params(axis="x", integer=True)
        if line != panel:
            axes.legend(frameon=False)
    return finish(figure, name, title + ("; bands are 95% intervals over seeds" if rows["seed"].nunique() > 1 else ""))


def _band(axes: Axes, rows: pd.DataFrame, x: str, name: str, colour: str) -> None:
    estimates = {position: estimate(by_seed(group)) for position, group in rows.groupby(x)}
    positions = np.array(list(estimates), float)
    means, margins = np.array([(point.mean, point.margin or 0) for point in estimates.values()]).T
    axes.plot(positions, means, label=name, color=colour, marker="." if len(means) < 20 else None)
    axes.fill_between(positions, means - margins, means + margins, color=colour, alpha=0.15, linewidth=0)


def view_grid(dataset: str, images: np.ndarray, views: np.ndarray) -> Picture:
    """`images` is (N, H, W, 3) and `views` is (N, V, H, W, 3)."""
    figure = Figure(figsize=(0.8 * len(images), 0.8 * (1 + views.shape[1])))
    grid = figure.subplots(1 + views.shape[1], len(images), squeeze=False)
    figure.subplots_adjust(0, 0, 1, 1, 0.05, 0.05)
    for column, image, own_views in zip(grid.T, images, views, strict=True):
        for axes, picture in zip(column, [image, *own_views], strict=True):
            axes.imshow(picture)
            axes.axis("off")
    return finish(figure, f"views_{dataset}", f"Training images of {dataset} (top row) and their cached views")
