"""The page and figures of `reproduce`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from visinfer.library.discovery import Library
from visinfer.reports.attribution import bar_chart, uv_map
from visinfer.reports.evaluation import scatter
from visinfer.reports.gallery import gallery
from visinfer.reports.page import csv_file, page_files
from visinfer.reports.style import DATA, panels, short_names, styled
from visinfer.tables.targets import Target

_CAPTIONS = {
    "table3": "Table 3: static models",
    "table4": "Table 4: sequential models",
    "table5": "Table 5: the observations",
    "figure2": "Figure 2: frames of the library",
    "figure6": "Figure 6: spin from the static model, without noise",
    "figure8": "Figure 8: spin's R² against the window",
    "figure9": "Figure 9: spin from the sequential model, without noise",
    "figure10": "Figure 10: baseline groups in the Fourier plane",
    "figure11": "Figure 11: the importance of each baseline group",
}
_PER_LIBRARY = ("figure2", "figure10", "figure11")


@dataclass(frozen=True)
class Plotted:
    """One library's figure data. `scatters` holds true and estimated spins by figure."""

    name: str
    library: Library
    frames: pd.DataFrame
    spin: Target
    scatters: dict[str, tuple[np.ndarray, np.ndarray]]
    windows: dict[int, np.ndarray]
    attribution: dict[str, Any]


def reproduction_files(tables: dict[str, pd.DataFrame], plotted: list[Plotted], **values: Any) -> dict[str, bytes]:
    with styled():
        figures = {
            name: _scatters(name, own)
            for name in ("figure6", "figure9")
            if (own := [p for p in plotted if name in p.scatters])
        }
        if sequential := [each for each in plotted if each.windows]:
            figures["figure8"] = _windows(sequential)
        captions = {name: caption for name, caption in _CAPTIONS.items() if name not in _PER_LIBRARY}
        for number, each in enumerate(plotted, 1):
            found = each.attribution
            drawn = (
                gallery(each.library, each.frames),
                uv_map(found["groups"], found["coverage"], found["rows"]),
                bar_chart(found["groups"], found["mse"]),
            )
            for name, figure in zip(_PER_LIBRARY, drawn, strict=True):
                key = name if number == 1 else f"{name}-{number}"
                figures[key], captions[key] = figure, f"{_CAPTIONS[name]} ({each.name})"
        shown = {name: _for_reading(table) for name, table in tables.items()}
        order = list(_CAPTIONS)
        captions = dict(sorted(captions.items(), key=lambda item: order.index(item[0].partition("-")[0])))
        files = page_files(
            Path(__file__).parent / "templates" / "reproduction.html",
            figures,
            tables=shown,
            captions=captions,
            **values,
        )
    return files | {f"{name}.csv": csv_file(table) for name, table in tables.items()}


def _for_reading(table: pd.DataFrame) -> pd.DataFrame:
    """Without empty columns or the name of a lone library, and with short file names."""
    table = table.dropna(axis=1, how="all").drop(columns=["library"] * (table["library"].nunique() == 1))
    return table.assign(file=short_names(list(table["file"]))) if "file" in table else table


def _scatters(name: str, plotted: list[Plotted]) -> Figure:
    figure, axes = panels(len(plotted), height_in=3.6)
    for axis, each in zip(axes, plotted, strict=True):
        scatter(axis, *each.scatters[name], each.spin)
        axis.set_title(each.name)
    return figure


def _windows(plotted: list[Plotted]) -> Figure:
    figure, axes = panels(len(plotted))
    for axis, each in zip(axes, plotted, strict=True):
        r2 = np.array(list(each.windows.values()))
        axis.errorbar(list(each.windows), r2.mean(axis=1), r2.std(axis=1), color=DATA, marker="o")
        axis.set(xlabel="Window (frames)", ylabel="Spin R² (%)", title=each.name, xticks=list(each.windows))
    return figure
