"""The report of `infer`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from visinfer.analysis.inference import Estimate
from visinfer.analysis.model import Model
from visinfer.analysis.posterior import Posterior
from visinfer.analysis.prediction import INTERVAL_LEVELS, LEVELS
from visinfer.analysis.verdict import WITHHOLD_BELOW
from visinfer.reports.evaluation import calibration_figure
from visinfer.reports.page import TEMPLATES, page_files
from visinfer.reports.style import DATA, FAINT, LIBRARY, label_axis, panels, short_names, styled, title_of
from visinfer.tables.targets import Target

_MAX_DRAWN = 24
_NEAREST_FRAMES = 12
_BINS = 40


def inference_files(model: Model, result: Any, pooled: Posterior | None) -> dict[str, bytes]:
    """`pooled` is behind `result.pooled`."""
    estimates: list[Estimate] = result.observations
    names = short_names([each.file for each in estimates])
    drawn = [(name, each) for name, each in zip(names, estimates, strict=True) if each.parameters][:_MAX_DRAWN]
    with styled():
        figures = {}
        if drawn and model.calibrations:
            figures["posteriors"] = _posteriors(model, [each.posterior for _, each in drawn], pooled)
        if len(drawn) > 1:
            figures["agreement"] = _agreement(model, drawn, pooled)
        if model.references:
            figures["nearest"] = _nearest(estimates, names)
        if drawn:
            figures["stations"] = _stations(model, [each for _, each in drawn])
        if model.metadata.coverage_curve:
            figures["calibration"] = calibration_figure(model.metadata.coverage_curve, model.targets)
        facts = {"source": model.source.name, "targets": model.targets, "threshold": WITHHOLD_BELOW}
        return page_files(
            TEMPLATES / "inference.html", figures, estimates=estimates, names=names, **facts, **vars(result)
        )


def _posteriors(model: Model, posteriors: list[Posterior], pooled: Posterior | None) -> Figure:
    figure, axes = panels(len(model.targets))
    for index, (axis, target) in enumerate(zip(axes, model.targets, strict=True)):
        edges = np.linspace(*target.limits, _BINS + 1)
        main = posteriors[0] if len(posteriors) == 1 else pooled
        if target.name in model.uninformed:
            axis.text(0.5, 0.06, "no better than the prior", transform=axis.transAxes, ha="center", weight="bold")
        if target.classes:
            _classes(axis, target, [each.quantiles[index] for each in (posteriors if main is None else [main])])
            continue
        curves: list[tuple[Posterior, dict[str, Any]]] = [
            (each, {"alpha": 0.35, "lw": 0.8}) for each in posteriors if len(posteriors) > 1
        ]
        if main is not None:
            curves.append((main, {"lw": 2, "label": "pooled" if curves else "posterior"}))
            interval = np.interp([0.05, 0.95], LEVELS, main.bounded()[index])
            axis.axvspan(*interval, color=DATA, alpha=0.08, lw=0, label="90% interval")
            first, last = _below(main.quantiles[index], edges[[0, -1]])
            axis.set_title(f"{first:.0%} at the lower limit, {1 - last:.0%} at the upper", fontsize=8, color=FAINT, y=1)
        for each, look in curves:
            axis.plot(*density(each.quantiles[index], edges), color=DATA, **look)
        axis.plot(*density(target.prior_quantiles(LEVELS), edges), color=FAINT, ls="--", label="prior")
        axis.set_ylim(0, 1.35 * axis.get_ylim()[1])
        label_axis(axis, target)
    axes[0].set_ylabel("Probability" if model.targets[0].classes else "Probability density")
    axes[0].legend(loc="upper center", ncols=3, columnspacing=1)
    return figure


def _classes(axis: Any, target: Target, posteriors: list[np.ndarray]) -> None:
    prior, *first = (_below(each, np.array(0.5)) for each in (target.prior_quantiles(LEVELS), *posteriors))
    axis.plot([0, 1], [prior, 1 - prior], "_", ms=30, color=FAINT, label="prior")
    axis.plot([0, 1] * len(first), [part for each in first for part in (each, 1 - each)], "o", color=DATA)
    label_axis(axis, target)
    axis.set(xlim=(-0.5, 1.5), ylim=(0, 1.2), yticks=[0, 0.5, 1])


def _below(quantiles: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.interp(edges, quantiles, LEVELS)


def density(quantiles: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle of each bin, and its density. The `quantiles` are not bounded, so a limit makes no peak."""
    return (edges[1:] + edges[:-1]) / 2, np.diff(_below(quantiles, edges)) / np.diff(edges)


def _agreement(model: Model, drawn: list[tuple[str, Estimate]], pooled: Posterior | None) -> Figure:
    rows = [(name, each.posterior) for name, each in drawn] + ([] if pooled is None else [("pooled", pooled)])
    names = [name for name, _ in rows]
    intervals = np.array([posterior.bounded() for _, posterior in rows])[..., np.searchsorted(LEVELS, INTERVAL_LEVELS)]
    margins: dict[str, Any] = {"height_in": 0.9 + 0.24 * len(names), "left_in": 0.3 + 0.075 * max(map(len, names))}
    figure, axes = panels(len(model.targets), sharey=True, **margins)
    places, colours = -np.arange(len(names)), [*[DATA] * len(drawn), "black"][: len(rows)]
    for index, (axis, target) in enumerate(zip(axes, model.targets, strict=True)):
        if model.calibrations:
            axis.hlines(places, intervals[:, index, 0], intervals[:, index, 2], colours)
        axis.scatter(intervals[:, index, 1], places, 18, colours)
        label_axis(axis, target)
    axes[0].set_yticks(places, names)
    return figure


def _nearest(estimates: Sequence[Estimate], names: list[str]) -> Figure:
    fullest, oddest = np.argmax([e.rows_used for e in estimates]), np.argmin([e.p_value or 0 for e in estimates])
    chosen = dict.fromkeys([int(fullest), int(oddest)])
    figure, axes = panels(2, rows=len(chosen))
    for (left, right), number in zip(axes.reshape(-1, 2), chosen, strict=True):
        nearest = estimates[number].nearest_frames(_NEAREST_FRAMES)
        for axis, x, y in (
            (left, nearest.baseline_glambda, nearest.amplitude_jy),
            (right, nearest.perimeter_glambda, nearest.closure_phase_deg),
        ):
            axis.plot(
                np.tile(x, len(y) - 1),
                y[1:].ravel(),
                ".",
                color=LIBRARY,
                alpha=0.35,
                ms=4,
                mew=0,
                label=f"{len(y) - 1} nearest frames",
            )
            axis.plot(x, y[0], "o", color=DATA, ms=3, label="data")
        left.set(xlabel="Baseline (Gλ)", ylabel="Amplitude (Jy)", ylim=(0, None))
        left.set_title(f"{names[number]}: p = {estimates[number].p_value:.2g}", loc="left", y=1)
        right.set(xlabel="Triangle perimeter (Gλ)", ylabel="Closure phase (°)", yticks=[-180, -90, 0, 90, 180])
    axes[0].legend(loc="upper right")
    return figure


def _stations(model: Model, estimates: list[Estimate]) -> Figure:
    shifts = [item for each in estimates for item in (each.station_shifts or {}).items()]
    codes = sorted({code for code, _ in shifts})
    figure, axes = panels(len(model.targets), height_in=2.4)
    for axis, target in zip(axes, model.targets, strict=True):
        axis.axhline(0, color=FAINT, lw=0.8)
        axis.plot(
            [codes.index(code) for code, _ in shifts],
            [shift[target.name] for _, shift in shifts],
            "o",
            color=DATA,
            alpha=0.6,
            ms=4,
        )
        axis.set_xticks(range(len(codes)), codes)
        axis.set(xlabel="Station dropped")
        unit = "" if target.unit == target.name else f" ({target.unit})"
        axis.set_title(f"Shift in {title_of(target.name)}{unit}", y=1, fontsize=9)
    return figure
