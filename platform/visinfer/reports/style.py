"""How every figure is made and saved."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from visinfer.tables.targets import Target

DATA, LIBRARY, FAINT = "#0b5394", "#e69138", "#999999"
_STYLE: Any = {
    "font.family": "sans-serif",
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "text.parse_math": False,  # file names stay text
    "svg.fonttype": "none",
    "pdf.fonttype": 3,
}
_MAX_NAME = 40
_R_HIGH_TICKS = np.array([0.1, 1, 3, 10, 40, 160, 1000])


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE):
        yield


def panels(
    columns: int, *, rows: int = 1, height_in: float = 2.8, left_in: float = 0.7, bottom_in: float = 0.5, **options: Any
) -> tuple[Figure, Any]:
    """Margins are set by hand, because automatic layout draws each figure twice."""
    width_in = left_in + 3.7 * columns
    figure = Figure((width_in, height_in * rows))
    margins = {
        "left": left_in / width_in,
        "right": 1 - 0.15 / width_in,
        "wspace": 0.08 if options.get("sharey") else 0.25,
    }
    margins |= {"bottom": bottom_in / (height_in * rows), "top": 1 - 0.3 / (height_in * rows), "hspace": 0.45}
    return figure, figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins, **options).ravel()


def render(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=130)
    return buffer.getvalue()


def title_of(name: str) -> str:
    return {"spin": "Spin", "r_high": "R_high"}.get(name, name)


def label_axis(axis: Any, target: Target) -> None:
    """Physical labels on an x axis that is drawn in model units."""
    axis.set_xlabel(title_of(target.name))
    lower, upper = target.limits
    if target.name == "r_high":
        ticks = _R_HIGH_TICKS[(target.lower <= _R_HIGH_TICKS) & (target.upper >= _R_HIGH_TICKS)]
    else:
        ticks = np.linspace(-1, 1, 5) if target.name == "spin" else np.linspace(target.lower, target.upper, 5)
    if target.classes:
        axis.set_xticks([0, 1], target.classes)
    else:
        axis.set_xticks(target.to_model(ticks), [f"{tick:.4g}" for tick in ticks])
    axis.set_xlim(lower - 0.02 * (upper - lower), upper + 0.02 * (upper - lower))


def short_names(names: list[str]) -> list[str]:
    """Without the folders, and the words at either end, that all the names share."""
    words = [re.sub(r"^.*/|\.[A-Za-z]+$", "", name).split("_") for name in names]
    for end in (0, -1):
        while len(words) > 1 and min(map(len, words)) > 1 and len({each[end] for each in words}) == 1:
            for each in words:
                each.pop(end)
    short = ["_".join(each)[-_MAX_NAME:] for each in words]
    # Files that differ only in folder or suffix keep the ends of their whole names.
    return short if len(set(short)) == len(set(names)) else [name[-_MAX_NAME:] for name in names]
