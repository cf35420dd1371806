"""One way in for every kind of observation."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from visinfer.errors import VisinferError, reading
from visinfer.io.gzipped import plain_name
from visinfer.io.location import Location
from visinfer.vlbi.averaging import average_scans
from visinfer.vlbi.catalogue import M87, Pointing
from visinfer.vlbi.coverage import Coverage
from visinfer.vlbi.ehtim_bridge import raw_rows
from visinfer.vlbi.observation import Observation
from visinfer.vlbi.planning import BUILT_IN_PLANS, read_plan
from visinfer.vlbi.text_tables import read_text_table
from visinfer.vlbi.uvfits import read_uvfits

# A path, a URI, an `Observation`, or an ehtim `Obsdata`, which has no type information.
ObservationLike = Any
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def read_observation(given: ObservationLike, source: Pointing = M87) -> Observation:
    """Read and scan-average UVFITS, a text table, or an ehtim `Obsdata`. `source` picks one of a file's several."""
    if isinstance(given, Observation):
        return given
    if not isinstance(given, str | os.PathLike):
        with reading(type(given).__name__, "an ehtim Obsdata"):
            return average_scans(raw_rows(given), f"{given.source}-{given.mjd}")
    location = Location.of(given)
    with reading(os.fspath(given), "an observation"):
        if is_plan(given):
            raise VisinferError("is a plan, which has no visibilities; `visinfer mock` makes some")
        name = plain_name(location)
        raw, mock = (read_text_table(location), {}) if name.suffix in TABLE_SUFFIXES else read_uvfits(location, source)
        observation = average_scans(raw, name.stem, scan_per_time=bool(mock.get("mock_noise")))
        digest = hashlib.sha256(location.read()).hexdigest()
    return replace(observation, file=os.fspath(given), sha256=digest, **mock)


def is_plan(given: ObservationLike) -> bool:
    if not isinstance(given, str | os.PathLike):
        return False
    return given in BUILT_IN_PLANS or Location.of(given).suffix in (".yaml", ".yml")


def read_coverage(given: ObservationLike, source: Pointing = M87) -> Coverage:
    """The coverage of an observation, or of a plan: a YAML schedule or the name of a built-in one."""
    if isinstance(given, Coverage):
        return given
    if is_plan(given):
        with reading(os.fspath(given), "a schedule"):
            return read_plan(Location.of(BUILT_IN_PLANS.get(given) or given), source)
    return read_observation(given, source).coverage


def as_list(given: ObservationLike | Iterable[ObservationLike]) -> list[ObservationLike]:
    """One observation, or several."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    if not (found := list(given) if several else [given]):
        raise VisinferError("needs at least one observation")
    return found
