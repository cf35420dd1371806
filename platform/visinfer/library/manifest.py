"""`manifest.csv`: one row for each file, with its path and its labels."""

import math

from visinfer.errors import VisinferError
from visinfer.io.delimited import Table, read_table, snake_case
from visinfer.io.location import Location
from visinfer.library.labels import NUMERIC, TEXT, Labels, clean

MAX_ROWS = 2_000_000
_SPELLINGS = {"rhigh": "r_high", "rlow": "r_low", "inclination": "inclination_deg", "file": "path", "filename": "path"}


def _column(name: str) -> str:
    return _SPELLINGS.get(snake_case(name), snake_case(name))


def read_manifest(location: Location) -> dict[str, Labels]:
    """Labels by the path as written, with forward slashes. An empty cell gives no label."""
    table = read_table(location.read(500 * MAX_ROWS), ["path"], rename=_column, max_rows=MAX_ROWS)
    numeric = {name for name in table.columns if name in NUMERIC or (name not in TEXT and _all_numbers(table, name))}
    for name in set(table.columns) - set(NUMERIC):
        if with_units := [known for known in NUMERIC if known.rpartition("_")[0] == name != "r"]:
            raise VisinferError(f"the column {name!r} needs its unit: call it {' or '.join(with_units)}")
    files: dict[str, Labels] = {}
    spellings: dict[str, str] = {}
    for line, row in table.rows.items():
        path = row["path"].replace("\\", "/").removeprefix("./")
        if not path or path in files:
            raise VisinferError(f"line {line}: " + (f"{path} is listed twice" if path else "the path is empty"))
        if "\0" in path:
            raise VisinferError(f"line {line}: the path holds a zero byte, so the file is damaged or is not UTF-8")
        labels: Labels = {
            name: table.finite(line, name) if name in numeric else cell
            for name, cell in row.items()
            if cell and name != "path"
        }
        if row.get("simulation"):  # two spellings of one name would put a simulation on both sides of a split
            labels["simulation"] = spellings.setdefault(row["simulation"].casefold(), row["simulation"])
        try:
            files[path] = {name: clean(name, value) for name, value in labels.items()}
        except VisinferError as error:
            raise VisinferError(f"line {line}: {error}") from None
    angles = [float(labels["inclination_deg"]) for labels in files.values() if "inclination_deg" in labels]
    if angles and math.pi / 2 < max(angles) <= math.pi + 0.01 and max(angles) % 1:
        raise VisinferError(f"inclination_deg is at most {max(angles):g}, which looks like radians; give degrees")
    return files


def _all_numbers(table: Table, column: str) -> bool:
    try:
        for line, row in table.rows.items():
            if row[column]:
                table.finite(line, column)
    except VisinferError:
        return False
    return True
