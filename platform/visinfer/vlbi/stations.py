"""The built-in table of EHT stations, and telling which station is which."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

SAME_SITE_M = 10_000.0
_MOVED_M = 300.0


class Station(NamedTuple):
    """`mount` holds the field rotation's factors of parallactic angle and elevation, and its offset in degrees."""

    code: str
    aliases: tuple[str, ...]
    position_m: tuple[float, float, float]
    sefd_jy: float
    mount: tuple[float, float, float]


# Positions are those of the public M87* releases. SEFDs are nominal, and serve only to plan tracks.
STATIONS = (
    Station("AA", ("ALMA",), (2225060.81, -5440059.60, -2481681.15), 75, (1, 0, 0)),
    Station("AP", ("AX", "APEX"), (2225039.53, -5441197.63, -2479303.36), 4700, (1, 1, 0)),
    Station("AZ", ("MG", "SMT", "SMTO"), (-1828796.20, -5054406.80, 3427865.20), 17000, (1, 1, 0)),
    Station("JC", ("MM", "JCMT"), (-5464584.68, -2493001.17, 2150653.98), 10500, (1, 0, 0)),
    Station("SM", ("SW", "SR", "SMA", "SMAP"), (-5464555.49, -2492927.99, 2150797.18), 6200, (1, -1, 45)),
    Station("LM", ("LMT",), (-768715.63, -5988507.07, 2063354.85), 4500, (1, -1, 0)),
    Station("PV", ("IRAM", "IRAM30M", "PICOVEL"), (5088967.75, -301681.19, 3825012.21), 6900, (1, -1, 0)),
    Station("SP", ("SZ", "SPT"), (809.76, -816.85, -6359568.73), 19000, (1, 0, 0)),
    Station("GL", ("GLT",), (541547.00, -1387978.60, 6180982.00), 15000, (1, 0, 0)),
)
BY_CODE = {code: station for station in STATIONS for code in (station.code, *station.aliases)}
_POSITIONS = np.array([station.position_m for station in STATIONS])


def station_code(name: str) -> str:
    """The 2017 code for any name of a built-in station, and any other name in capitals."""
    key = name.strip().upper()
    known = BY_CODE.get(re.sub(r"[^A-Z0-9]", "", key))
    return known.code if known else key


def match_positions(positions_m: np.ndarray, known_m: np.ndarray, within_m: float) -> np.ndarray:
    """For each position, the index of the first known one within reach, or -1."""
    near = np.linalg.norm(positions_m[:, None] - known_m, axis=-1) <= within_m
    return np.where(near.any(axis=1), near.argmax(axis=1), -1)


def match_stations(
    names: Sequence[str], positions_m: np.ndarray, known: Sequence[str], known_m: np.ndarray
) -> np.ndarray:
    """For each station, the index of the known one that it is, or -1.

    Programs' positions differ by more than JCMT is from SMA, so within a site the name decides. Only a name that means
    nothing there goes by position, and then to a station that is far nearer than any other.
    """
    found, codes = np.full(len(names), -1), np.array([station_code(name) for name in known])
    for number, (name, position) in enumerate(zip(map(station_code, names), positions_m, strict=True)):
        apart_m = np.linalg.norm(known_m - position, axis=1)
        named = np.flatnonzero((codes == name) & (apart_m <= SAME_SITE_M))
        nearest, second = np.sort([*apart_m, np.inf])[:2]
        is_built_in = name in BY_CODE and np.linalg.norm(position - BY_CODE[name].position_m) <= SAME_SITE_M
        if len(named):
            found[number] = named[apart_m[named].argmin()]
        elif nearest <= min(_MOVED_M, second / 5) and not (is_built_in and codes[apart_m.argmin()] in BY_CODE):
            found[number] = apart_m.argmin()
    return found


def built_in(names: Sequence[str], positions_m: np.ndarray) -> list[Station | None]:
    found = match_stations(names, positions_m, [station.code for station in STATIONS], _POSITIONS)
    return [STATIONS[index] if index >= 0 else None for index in found]
