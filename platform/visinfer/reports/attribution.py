"""The figures of `attribute`: the paper's Figures 10 and 11."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from visinfer.reports.page import TEMPLATES, page_files
from visinfer.reports.style import FAINT, panels, styled, title_of
from visinfer.vlbi.coverage import Coverage


def _colours(count: int) -> np.ndarray:
    return colormaps["tab20"](np.r_[0:20:2, 1:20:2][np.arange(count) % 20])


def attribution_files(result: Any, coverage: Coverage, rows: dict[str, np.ndarray], limits: str) -> dict[str, bytes]:
    with styled():
        figures = {"bars": bar_chart(result.groups, result.mse), "map": uv_map(result.groups, coverage, rows)}
        return page_files(
            TEMPLATES / "attribution.html", figures, result=result, limits=limits, provenance=result.provenance
        )


def bar_chart(groups: list[dict[str, Any]], mse: dict[str, float]) -> Figure:
    figure, axes = panels(len(mse), height_in=1 + 0.24 * len(groups), left_in=1.4, sharey=True)
    places = -np.arange(len(groups))
    for axis, name in zip(axes, mse, strict=True):
        errors = [group["error"][name] or 0 for group in groups]
        axis.barh(places, [group["delta_mse"][name] for group in groups], xerr=errors, color=_colours(len(groups)))
        axis.axvline(0, color=FAINT, lw=0.8)
        axis.set(xlabel="δMSE", title=f"{title_of(name)} (MSE with all rows: {mse[name]:.3g})")
        axis.locator_params("x", nbins=5)
    axes[0].set_yticks(places, [f"{group['number']}  {group['name']}" for group in groups])
    return figure


def uv_map(groups: list[dict[str, Any]], coverage: Coverage, rows: dict[str, np.ndarray]) -> Figure:
    """A marker's area grows with its group's δMSE in the first target."""
    name = next(iter(groups[0]["delta_mse"]))
    rises = np.maximum([group["delta_mse"][name] for group in groups], 0)
    figure = Figure((7.6, 5), layout="constrained")
    axis = figure.subplots()
    for group, rise, colour in zip(groups, rises, _colours(len(groups)), strict=True):
        u, v = (np.outer([1, -1], values[rows[group["name"]]]) / 1e9 for values in (coverage.u, coverage.v))
        label = f"{group['number']}  {group['name']}: {group['delta_mse'][name]:.2g}"
        axis.scatter(u, v, 5 + 110 * rise / (rises.max() or 1), color=colour, alpha=0.7, lw=0, label=label)
    axis.set(xlabel="u (Gλ)", ylabel="v (Gλ)", aspect="equal")
    axis.invert_xaxis()
    figure.legend(loc="outside right center", title=f"δMSE, {title_of(name)}")
    return figure
