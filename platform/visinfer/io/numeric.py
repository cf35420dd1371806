"""Large text tables of numbers."""

import io
import re
from collections.abc import Collection

import pandas as pd

from visinfer.errors import VisinferError
from visinfer.io.delimited import Header, require_few_rows


def read_columns(text: str, header: Header, numeric: Collection[str], max_rows: int) -> pd.DataFrame:
    """The rows below the header, by line number. An empty cell among the `numeric` columns is NaN."""
    require_few_rows(text, max_rows)
    body = "".join(text.split("\n", header.line)[header.line :]).replace("−", "-")
    # Comments and trailing separators go, and every line stays.
    body = re.sub(r'^[ \t"]*#.*', "", body, flags=re.MULTILINE) if "#" in body else body
    body = "\n".join(line.rstrip(f"{header.separator} ") for line in body.split("\n"))
    # Beside decimal points, a comma could part thousands.
    has_decimal_commas = "." not in body
    try:
        table = pd.read_csv(
            # After a first row of the header's width, pandas refuses a longer one and does not take it for an index.
            io.StringIO(header.separator.join("0" * len(header.columns)) + "\n" + body),
            sep=r"\s+" if header.separator == " " else header.separator,
            names=[name or f"unnamed {number}" for number, name in enumerate(header.columns)],
            dtype={name: str for name in header.columns if name and name not in numeric},
            decimal="," if has_decimal_commas and header.separator != "," else ".",
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        if not (found := re.search(r"line (\d+), saw (\d+)", str(error))):
            raise VisinferError("has a quotation mark that is never closed") from None
        line = int(found[1]) + header.line - 1
        raise VisinferError(f"line {line}: has {found[2]} values, but the header has {len(header.columns)}") from None
    table = table.set_axis(table.index + header.line).iloc[1:].dropna(how="all")
    if table.empty:
        raise VisinferError("has a header but no rows")
    return table.assign(**{name: _numbers(table[name], has_decimal_commas) for name in numeric})


def _numbers(column: pd.Series, has_decimal_commas: bool) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float)
    cells = column.str.strip()
    numbers = pd.to_numeric(cells.str.replace(",", ".") if has_decimal_commas else cells, errors="coerce")
    if (bad := numbers.isna() & cells.notna() & ~cells.str.fullmatch(r"(?i)[-+]?nan|n/?a|")).any():
        raise VisinferError(f"line {bad.idxmax()}: {column.name} must be a number, got {cells[bad.idxmax()]!r}")
    return numbers.astype(float)
