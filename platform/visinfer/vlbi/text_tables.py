"""Observations as text: the CSV and text tables of the EHT's releases, and ehtim's `save_txt`."""

import re
from typing import Any

import numpy as np
import pandas as pd

from visinfer.errors import VisinferError
from visinfer.io.delimited import Header, decode, find_header
from visinfer.io.gzipped import open_plain
from visinfer.io.location import Location
from visinfer.io.numeric import read_columns
from visinfer.vlbi.catalogue import position_of
from visinfer.vlbi.rows import HANDS, STOKES, RawRows, to_stokes
from visinfer.vlbi.stations import BY_CODE, station_code

MAX_ROWS = 1_000_000
_ENOUGH_TO_JUDGE = 100
_RELEASE_COLUMNS = {"time(utc)": "time", "t1": "t1", "t2": "t2", "u(lambda)": "u", "v(lambda)": "v"}
_RELEASE_COLUMNS |= {"iamp(jy)": "iamp", "iphase(d)": "iphase", "isigma(jy)": "isigma"}
_EHTIM_HEADER = re.compile(r"^#\s*time \(hr\).*", re.MULTILINE)
_NUMBER = r"[-+]?\d+(?:[.,]\d+)?"


def read_text_table(location: Location) -> RawRows:
    with open_plain(location, 300 * MAX_ROWS) as file:
        text = decode(file.read())
    is_ehtim = _EHTIM_HEADER.search(text, endpos=100_000)
    header = _ehtim_header(text, is_ehtim) if is_ehtim else _release_header(text)
    products = [name for name in (*STOKES, *HANDS) if set(_columns_of(name)) <= set(header.columns)]
    if not {"time", "t1", "t2", "u", "v"} <= set(header.columns) or not {"I", "RR", "LL"} & set(products):
        raise VisinferError(f"line {header.line}: lacks a column of time, T1, T2, U, V, amplitude, phase or sigma")
    about = _ehtim_title(header.title) if is_ehtim else _release_title(header.title)
    _require_one_night(text)
    numeric = ["time", "u", "v", *(column for name in products for column in _columns_of(name))]
    table = read_columns(text, header, numeric, MAX_ROWS)
    if not is_ehtim and len(table) >= _ENOUGH_TO_JUDGE and not (table["iphase"].abs() > 2 * np.pi).any():
        raise VisinferError("every phase is under 6.3, so they are missing or in radians; Iphase(d) must be in degrees")
    values, weights = to_stokes({name: _product(table, name) for name in products})
    positions, frequency_hz = about.pop("positions"), about.pop("frequency_hz")
    names, ends = _stations(table, positions)
    return RawRows(
        **about,
        stations=names,
        positions_m=np.array([positions.get(name) or BY_CODE[station_code(name)].position_m for name in names]),
        frequency_hz=np.full(len(table), frequency_hz),
        time_h=table["time"].to_numpy(),
        station1=ends[:, 0],
        station2=ends[:, 1],
        u=table["u"].to_numpy(),
        v=table["v"].to_numpy(),
        visibilities=values,
        weights=weights,
    )


def _require_one_night(text: str) -> None:
    """Times are of the day in the title. Joined tables keep their titles, wherever sorting has left them."""
    if len(days := sorted(set(re.findall(r"MJD\)?[ \t]*:[ \t]*(\d{5})", text)))) > 1:
        raise VisinferError(f"joins the tables of MJD {days[0]} and {days[1]}; give each night as a file of its own")


def _columns_of(product: str) -> list[str]:
    return [f"{product.lower()}{part}" for part in ("amp", "phase", "sigma")]


def _product(table: pd.DataFrame, name: str) -> tuple[np.ndarray, np.ndarray]:
    amplitude, phase_deg, sigma = table[_columns_of(name)].to_numpy().T
    with np.errstate(all="ignore"):
        return amplitude * np.exp(1j * np.radians(phase_deg)), np.where(sigma > 0, sigma**-2, 0)


def _stations(table: pd.DataFrame, positions: dict[str, Any]) -> tuple[list[str], np.ndarray]:
    """The names, and (rows, 2) places among them."""
    ends, cells = table[["t1", "t2"]].fillna("").stack().factorize()
    names, place = np.unique(
        [cell.strip() if positions else cell.strip().upper() for cell in cells], return_inverse=True
    )
    ends = place[ends].reshape(-1, 2)
    for number, name in enumerate(names.tolist()):
        if name not in positions and station_code(name) not in BY_CODE:
            line = table.index[(ends == number).any(axis=1).argmax()]
            raise VisinferError(f"line {line}: the station {name!r} has no known position; use the UVFITS file")
    return names.tolist(), ends


def _release_header(text: str) -> Header:
    header = find_header(text, _RELEASE_COLUMNS, lambda name: "".join(name.lower().split()))
    return header._replace(columns=[_RELEASE_COLUMNS.get(name, "") for name in header.columns])


def _ehtim_header(text: str, line: re.Match[str]) -> Header:
    columns = re.sub(r"\(.*?\)", " ", line[0][1:]).lower().split()
    return Header(text[: line.start()], text.count("\n", 0, line.start()) + 1, " ", columns)


def _field(title: str, pattern: str, example: str) -> re.Match[str]:
    if not (found := re.search(pattern, title, re.IGNORECASE)):
        raise VisinferError(f"gives no {example.partition(':')[0]} above its header, as in '# {example}'")
    return found


def _frequency_hz(title: str, key: str) -> float:
    ghz = float(_field(title, rf"{key}\s*:\s*({_NUMBER})\s*GHz", f"{key}:227.07GHz")[1].replace(",", "."))
    if ghz <= 0:
        raise VisinferError(f"its {key} must be positive, got {ghz:g} GHz")
    return ghz * 1e9


def _release_title(title: str) -> dict[str, Any]:
    source = _field(title, r'SRC\s*:\s*(.+?)\s*(?=[,;|"\t\n]|DATE|FREQ|$)', "SRC:M87")[1]
    ra_hours, dec_deg = position_of(source)
    mjd = int(_field(title, r"DATE\s*\(MJD\)\s*:\s*(\d{5})(?!\d)", "DATE(MJD):57849")[1])
    place = {"source": source, "ra_hours": ra_hours, "dec_deg": dec_deg, "mjd": mjd}
    return place | {"frequency_hz": _frequency_hz(title, "FREQ"), "positions": {}}


def _ehtim_title(title: str) -> dict[str, Any]:
    def angle(key: str, example: str) -> float:
        parts = _field(title, rf"{key}:\s*([-+]?)(\d+) \w+ (\d+) m (\d+(?:\.\d+)?) s", f"{key}: {example}")
        return float(f"{parts[1]}1") * (int(parts[2]) + int(parts[3]) / 60 + float(parts[4]) / 3600)

    stations = re.findall(r"^#\s*(\S+)" + r"[ \t]+(-?\d+\.\d+)" * 3, title, re.MULTILINE)
    return {
        "source": _field(title, r"SRC:(.*)", "SRC: M87")[1].strip(),
        "ra_hours": angle("RA", "12 h 30 m 49.4 s") % 24,
        "dec_deg": angle("DEC", "12 deg 23 m 28.0 s"),
        "mjd": int(_field(title, r"MJD:\s*(\d{5})(?!\d)", "MJD: 57849")[1]),
        "frequency_hz": _frequency_hz(title, "RF"),
        "positions": {name: tuple(map(float, position)) for name, *position in stations},
    }
