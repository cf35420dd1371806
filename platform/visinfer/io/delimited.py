"""Text tables as spreadsheets and instruments save them."""

import csv
import io
import math
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from visinfer.errors import VisinferError

_SEPARATORS = (",", ";", "\t", "|", " ")
_TITLE_LINES, _TITLE_CHARACTERS = 50, 100_000
_COMMA_DECIMAL = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_POINT_DECIMAL = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")


def decode(content: bytes) -> str:
    """With every kind of line ending as a newline."""
    try:
        return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise VisinferError('is not UTF-8 text; save it as UTF-8, which a spreadsheet calls "CSV UTF-8"') from None


def snake_case(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


class Header(NamedTuple):
    """`title` is the text above it. A column that has no name is ""."""

    title: str
    line: int
    separator: str
    columns: list[str]


@dataclass
class Table:
    """`rows` maps line numbers to cells by column name."""

    columns: list[str]
    rows: dict[int, dict[str, str]]

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks that the file uses in numbers that can be read in one way only."""
        cells = {cell.replace("−", "-") for row in self.rows.values() for cell in row.values()}
        plain = [cell for cell in cells if not _MAYBE_THOUSANDS.fullmatch(cell)]
        patterns = {",": _COMMA_DECIMAL, ".": _POINT_DECIMAL}
        return {mark for mark, pattern in patterns.items() if any(map(pattern.fullmatch, plain))}

    def number(self, line: int, column: str) -> float:
        written = self.rows[line][column]
        text = written.replace("−", "-")
        if _MAYBE_THOUSANDS.fullmatch(text):
            marks = self._decimal_marks
            if (marks != {","}) if "," in text else ("," in marks and "." not in marks):
                raise VisinferError(f"line {line}: {column} {written!r} is ambiguous; use one decimal mark throughout")
        try:
            value = float(text.replace(",", ".") if _COMMA_DECIMAL.fullmatch(text) else text)
        except ValueError:
            raise VisinferError(f"line {line}: {column} must be a number, got {written!r}") from None
        return value

    def finite(self, line: int, column: str) -> float:
        value = self.number(line, column)
        if not math.isfinite(value):
            raise VisinferError(f"line {line}: {column} must be finite, got {self.rows[line][column]!r}")
        return value


def read_table(
    content: bytes, required: Collection[str], *, rename: Callable[[str], str] = snake_case, max_rows: int
) -> Table:
    text = decode(content)
    header = find_header(text, required, rename)
    require_few_rows(text, max_rows)
    return Table([name for name in header.columns if name], _rows(text, header))


def find_header(text: str, required: Collection[str], rename: Callable[[str], str]) -> Header:
    """The first line that names every `required` column, with the separator that it uses."""
    start, missing = text[:_TITLE_CHARACTERS], list(required)
    for separator in _SEPARATORS:
        for line, cells in islice(_records(start, separator), _TITLE_LINES):
            columns = [rename(cell.lstrip("#")) for cell in cells if cell != "#" or separator != " "]
            missing = min(missing, [name for name in required if name not in columns], key=len)
            if not missing:
                if repeated := {name for name in columns if name and columns.count(name) > 1}:
                    raise VisinferError(f"line {line}: the column {min(repeated)!r} appears twice")
                width = max(index for index, name in enumerate(columns) if name) + 1
                return Header("\n".join(start.split("\n")[: line - 1]), line, separator, columns[:width])
    raise VisinferError(f"has no header line with the column(s) {', '.join(missing)}")


def require_few_rows(text: str, max_rows: int) -> None:
    if text.count("\n") > max_rows + _TITLE_LINES:
        raise VisinferError(f"has over {max_rows:,} rows, the limit")


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    for record in reader:
        cells = [cell.strip() for cell in record]
        if any(cells):
            yield reader.line_num, cells


def _rows(text: str, header: Header) -> dict[int, dict[str, str]]:
    columns, width, rows = header.columns, len(header.columns), {}
    for line, cells in _records(text, header.separator):
        if line <= header.line or cells[0].startswith("#"):
            continue
        if len(cells) < width or any(cells[width:]):
            raise VisinferError(f"line {line}: has {len(cells)} values, but the header has {width}")
        rows[line] = {name: cell for name, cell in zip(columns, cells, strict=False) if name}
    if not rows:
        raise VisinferError("has a header but no rows")
    return rows
