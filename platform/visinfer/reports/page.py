"""A self-contained HTML page, with its figures as PDF and its tables as CSV."""

import base64
import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from visinfer.reports.style import render, title_of

TEMPLATES = Path(__file__).parent / "templates"


def number(value: float | None, digits: int = 3) -> str:
    return "–" if value is None or pd.isna(value) else f"{value:.{digits}g}" if abs(value) < 1000 else f"{value:,.0f}"


@cache
def _templates(folder: Path) -> jinja2.Environment:
    loader = jinja2.FileSystemLoader([folder, TEMPLATES])
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    templates.filters |= {
        "number": number,
        "name": title_of,
        "json": lambda value: json.dumps(value, indent=1, ensure_ascii=False),
    }
    return templates


def page_files(template: Path, figures: Mapping[str, Figure], **values: Any) -> dict[str, bytes]:
    """`report.html`, and a PDF of each figure."""
    images = {
        name: "data:image/svg+xml;base64," + base64.b64encode(render(figure, "svg")).decode()
        for name, figure in figures.items()
    }
    html = _templates(template.parent).get_template(template.name).render(images=images, **values)
    return {"report.html": html.encode()} | {f"{name}.pdf": render(figure, "pdf") for name, figure in figures.items()}


def csv_file(table: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.map(
        lambda cell: f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell
    )
    return str(safe.to_csv(index=False, float_format="%.5g")).encode()
