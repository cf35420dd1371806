"""The figures of `evaluate`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from visinfer.analysis.prediction import median
from visinfer.diagnostics.evaluation import Predictions
from visinfer.reports.page import TEMPLATES, page_files
from visinfer.reports.style import DATA, FAINT, label_axis, panels, styled, title_of
from visinfer.tables.targets import Target


def evaluation_files(result: Any, predictions: Predictions, targets: Sequence[Target], limits: str) -> dict[str, bytes]:
    with styled():
        figure, axes = panels(len(targets), height_in=3.4)
        for index, (axis, target) in enumerate(zip(axes, targets, strict=True)):
            scatter(axis, predictions.truth[:, index], median(predictions.quantiles)[:, index], target)
        figures = {"estimates": figure}
        if result.coverage_curve:
            figures["calibration"] = calibration_figure(result.coverage_curve, targets)
        return page_files(
            TEMPLATES / "evaluation.html", figures, result=result, limits=limits, provenance=result.provenance
        )


def scatter(axis: Any, truth: np.ndarray, estimate: np.ndarray, target: Target) -> None:
    """Labels lie on a grid, so points are spread a little along the true axis."""
    jitter = np.random.default_rng(0).uniform(-0.012, 0.012, len(truth)) * np.ptp(target.limits)
    axis.plot(truth + jitter, estimate, ".", color=DATA, alpha=min(0.6, 600 / len(truth)), ms=3, mew=0, rasterized=True)
    axis.plot(target.limits, target.limits, color="crimson", lw=1)
    label_axis(axis, target)
    axis.set_yticks(axis.get_xticks(), [label.get_text() for label in axis.get_xticklabels()])
    axis.set(xlabel=f"True {title_of(target.name)}", ylabel="Estimate")


def calibration_figure(curve: dict[str, Any], targets: Sequence[Target]) -> Figure:
    figure, (axis,) = panels(1, height_in=3.2)
    axis.plot([0, 1], [0, 1], color=FAINT, ls="--", lw=0.8)
    for target, achieved in zip(targets, curve["achieved"], strict=True):
        axis.plot(curve["stated"], achieved, label=title_of(target.name))
    axis.set(xlabel="Stated probability of the interval", ylabel="Share of frames covered")
    axis.legend(loc="upper left")
    return figure
