"""The tables beside UVFITS groups: antennas (AN), frequencies (FQ), sources (SU) and flags (FG)."""

import math
from datetime import date
from typing import Any, NamedTuple

import erfa
import numpy as np

from visinfer.errors import VisinferError
from visinfer.vlbi.catalogue import SAME_SOURCE_DEG, Pointing, position_of

_EARTH_RADIUS_M = 6.371e6
_MJD_OF_ORDINAL_0 = -678576
# A flag's times have single precision.
_FLAG_SLACK_DAYS = 1e-6


class Records(NamedTuple):
    """Each record's time, and its numbers in the tables."""

    mjd: np.ndarray
    antenna1: np.ndarray
    antenna2: np.ndarray
    subarray: np.ndarray
    source: np.ndarray
    setup: np.ndarray


def _tables(hdus: Any, kind: str) -> dict[int, Any]:
    """By version. Some programs give every table the same one."""
    found = [hdu for hdu in hdus[1:] if hdu.name == f"AIPS {kind}"]
    by_version = {hdu.ver: hdu for hdu in found}
    return by_version if len(by_version) == len(found) else dict(enumerate(found, 1))


def _column(table: Any, name: str, default: Any = None) -> np.ndarray:
    if name in map(str.upper, table.columns.names):
        return np.asarray(table.data[name])
    if default is None:
        raise VisinferError(f"its {table.name} table has no {name} column")
    return np.broadcast_to(default, (len(table.data), *np.shape(default)))


def _texts(table: Any, name: str) -> list[str]:
    cells = (cell.decode("latin-1") if isinstance(cell, bytes) else str(cell) for cell in _column(table, name))
    return [cell.partition("\0")[0].strip() for cell in cells]


def _find(numbers: np.ndarray, listed: np.ndarray) -> np.ndarray:
    """Each number's place in the list, or -1."""
    distinct, index = np.unique(numbers, return_inverse=True)
    places = {number: place for place, number in enumerate(listed.tolist())}
    return np.array([places.get(number, -1) for number in distinct.tolist()], int)[index]


def stations_of(hdus: Any, records: Records) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray]:
    """The names and positions in every subarray's table, and each record's two places among them, or -1."""
    tables = _tables(hdus, "AN")
    if not tables:
        raise VisinferError("has no antenna table; it may be truncated")
    # A lone table serves every subarray.
    subarray = records.subarray if len(tables) > 1 else np.full_like(records.subarray, min(tables))
    listed = np.concatenate([version * 2**32 + _column(each, "NOSTA").astype(int) for version, each in tables.items()])
    first, second = (_find(subarray * 2**32 + antenna, listed) for antenna in (records.antenna1, records.antenna2))
    names = [name for table in tables.values() for name in _texts(table, "ANNAME")]
    return names, np.concatenate([_positions_m(table) for table in tables.values()]), first, second


def _positions_m(table: Any) -> np.ndarray:
    """They are relative to the array's centre, and by the standard also turned to its longitude.

    Not every program does either, so the reading that puts them on the ground is taken.
    """
    given = _column(table, "STABXYZ").astype(float).reshape(-1, 3)
    centre = np.array([table.header.get(f"ARRAY{axis}", 0) for axis in "XYZ"], float)
    longitude = math.atan2(centre[1], centre[0])
    cos, sin = math.cos(longitude), math.sin(longitude)
    readings = [centre + given @ [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]], centre + given, given]
    # Heights and the Earth's flattening come to less than this, so the standard wins where all are on the ground.
    heights = [np.abs(np.linalg.norm(each, axis=1) - _EARTH_RADIUS_M).clip(20e3).sum() for each in readings]
    is_left_handed = str(table.header.get("XYZHAND")).upper().startswith("LEFT")
    return np.asarray(readings[np.argmin(heights)] * [1, -1 if is_left_handed else 1, 1])


def if_offsets(hdus: Any, records: Records, count: int, step_hz: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each record's set-up; then for (set-ups, IFs) the offset in Hz, and the channels' step over the axis' own."""
    if not (tables := _tables(hdus, "FQ")):
        if count > 1:
            raise VisinferError(f"has {count} IFs, and no FQ table of their frequencies")
        return np.zeros_like(records.setup), np.zeros((1, 1)), np.ones((1, 1))
    table = tables[max(tables)]
    offsets = _column(table, "IF FREQ").astype(float).reshape(len(table.data), -1)
    setup = _find(records.setup, _column(table, "FRQSEL", 1)) if len(offsets) > 1 else np.zeros_like(records.setup)
    if offsets.shape[1] != count or setup.min() < 0:
        raise VisinferError(f"its FQ table does not give the frequencies of its {count} IF(s)")
    widths, sidebands = (_column(table, name, 0).reshape(len(offsets), -1) for name in ("CH WIDTH", "SIDEBAND"))
    steps_hz = np.where(sidebands < 0, -np.abs(widths), widths)
    return setup, offsets, np.where(steps_hz, steps_hz / (step_hz or 1), 1) * np.ones_like(offsets)


def source_of(
    hdus: Any, records: Records, position_deg: tuple[float, float], wanted: Pointing
) -> tuple[str, float, float, np.ndarray]:
    """Its name, right ascension in hours and declination, and which records are of it."""
    header, tables = hdus[0].header, _tables(hdus, "SU")
    equinox = header.get("EQUINOX", header.get("EPOCH"))
    numbers = np.unique(records.source).tolist()
    sources = dict.fromkeys(numbers[:1], (str(header.get("OBJECT", "")).strip(), *position_deg, equinox))
    if tables:
        table = tables[max(tables)]
        columns = _texts(table, "SOURCE"), _column(table, "RAEPO"), _column(table, "DECEPO"), _column(table, "EPOCH", 0)
        listed = dict(zip(_column(table, "ID. NO.").tolist(), zip(*columns, strict=True), strict=True))
        sources = {number: listed[number] for number in numbers if number in listed} or sources
    elif len(numbers) > 1:
        raise VisinferError("holds several sources, and no SU table that names them; split it into one file for each")
    found = {number: (source[0], *_j2000(*source)) for number, source in sources.items()}
    if len(found) > 1:
        names = ", ".join(name for name, *_ in found.values())
        found = {number: each for number, each in found.items() if wanted.degrees_from(*each[1:]) < SAME_SOURCE_DEG}
        if not found:
            raise VisinferError(f"holds several sources ({names}), and none is {wanted.name}; split out the one to use")
    return *next(iter(found.values())), np.isin(records.source, list(found))


def _j2000(name: str, ra_deg: float, dec_deg: float, equinox: Any) -> tuple[float, float]:
    if not (ra_deg or dec_deg):
        return position_of(name)
    if not (math.isfinite(ra_deg) and abs(dec_deg) <= 90):
        raise VisinferError(f"the position of {name!r}, at {ra_deg:g}° and {dec_deg:g}°, is not on the sky")
    if "1950" in str(equinox):
        ra_deg, dec_deg = np.degrees(erfa.fk45z(*np.radians([ra_deg, dec_deg]), 1950.0))
    return float(ra_deg / 15 % 24), float(dec_deg)


def flags_of(hdus: Any, records: Records, shape: tuple[int, ...]) -> np.ndarray | None:
    """(records, IFs, channels, products). As in AIPS, the highest version applies, and 0 stands for all."""
    if not (tables := _tables(hdus, "FG")):
        return None
    table, flags, order = tables[max(tables)], np.zeros(shape, bool), np.argsort(records.mjd)
    days = records.mjd[order] - _reference_mjd(hdus, records)
    numbers = [_column(table, name, 0) for name in ("SOURCE", "SUBARRAY", "FREQ ID")]
    pairs = [_column(table, name, (0, 0)) for name in ("ANTS", "TIME RANGE", "IFS", "CHANS")]
    # A table lists four products, whatever the data hold.
    products = _column(table, "PFLAGS", (True,) * 4).astype(bool)[:, : shape[3]]
    for *selected, antennas, (start, stop), ifs, channels, own in zip(*numbers, *pairs, products, strict=True):
        span = (
            np.searchsorted(days, [start - _FLAG_SLACK_DAYS, stop + _FLAG_SLACK_DAYS]) if start or stop else (0, None)
        )
        rows = order[slice(*span)]
        for number, column in zip(selected, (records.source, records.subarray, records.setup), strict=True):
            rows = rows[column[rows] == number] if number > 0 else rows
        for antenna in antennas[antennas > 0]:
            rows = rows[(records.antenna1[rows] == antenna) | (records.antenna2[rows] == antenna)]
        if antennas[0] == antennas[1] > 0:
            rows = rows[records.antenna1[rows] == records.antenna2[rows]]
        flags[rows, *(slice(max(low - 1, 0), high if high > 0 else None) for low, high in (ifs, channels))] |= own
    return flags


def _reference_mjd(hdus: Any, records: Records) -> float:
    """The day from which the tables count their times."""
    antennas = _tables(hdus, "AN")
    for text in (hdus[0].header.get("DATE-OBS"), antennas[min(antennas)].header.get("RDATE")):
        try:
            return date.fromisoformat(str(text)[:10]).toordinal() + _MJD_OF_ORDINAL_0
        except ValueError:
            continue
    return math.floor(np.nanmin(records.mjd))
