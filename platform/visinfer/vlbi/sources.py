"""What is assumed about a source and the errors of its observations."""

import re
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator

from visinfer.errors import VisinferError, reading
from visinfer.io.location import Location, Pathlike
from visinfer.io.settings import Settings, read_yaml
from visinfer.vlbi.coverage import Coverage
from visinfer.vlbi.sky import separation_deg
from visinfer.vlbi.stations import station_code

SAME_SOURCE_DEG = 0.01
_M87_FILE = Path(__file__).parent / "data" / "m87.yaml"
_M87_NAMES = ("M87", "MESSIER87", "3C274", "VIRGOA", "VIRA", "NGC4486", "1228126", "B1228126", "J12301223")
_POSITIONS = {"SGRA": (17.7611211, -29.0078431), "3C279": (12.9364352, -5.7893124), "OJ287": (8.9135764, 20.1085113)}


class StationErrors(Settings):
    """Standard deviations: of the log gain, of each real component of a leakage term, and of the R/L gain ratio."""

    gain_per_track: NonNegativeFloat
    gain_per_scan: NonNegativeFloat
    leakage: NonNegativeFloat
    ratio_log_amplitude: NonNegativeFloat
    ratio_phase_deg: NonNegativeFloat


class Source(Settings):
    name: str
    ra_hours: float = Field(ge=0, lt=24)
    dec_deg: float = Field(ge=-90, le=90)
    jet_angle_deg: float
    jet_angle_sigma_deg: NonNegativeFloat
    theta_g_uas: PositiveFloat
    theta_g_sigma_uas: NonNegativeFloat
    flux_log_sigma: NonNegativeFloat
    min_baseline_glambda: NonNegativeFloat
    non_closing: NonNegativeFloat
    evpa_sigma_deg: NonNegativeFloat
    station_errors: StationErrors
    stations: dict[str, dict[str, float]] = Field(default_factory=dict)

    @field_validator("stations")
    @classmethod
    def _use_standard_codes(cls, stations: dict[str, Any]) -> dict[str, Any]:
        return {station_code(name): errors for name, errors in stations.items()}

    def errors_of(self, station: str) -> StationErrors:
        return StationErrors.checked(self.station_errors.model_dump() | self.stations.get(station_code(station), {}))

    def degrees_from(self, ra_hours: float, dec_deg: float) -> float:
        return separation_deg(self.ra_hours, self.dec_deg, ra_hours, dec_deg)


def _by_code(settings: dict[str, Any]) -> dict[str, Any]:
    """With each station under its code, so that a change to LMT is one to LM."""
    if not isinstance(stations := settings.get("stations"), dict):
        return settings
    names: dict[str, str] = {}
    for name in stations:
        if names.setdefault(station_code(name), name) != name:
            raise VisinferError(f"stations: {names[station_code(name)].upper()} and {name.upper()} are one station")
    return settings | {"stations": {code: stations[name] for code, name in names.items()}}


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    both = {key for key in base if isinstance(base[key], dict) and isinstance(changes.get(key), dict)}
    return base | changes | {key: _merge(base[key], changes[key]) for key in both}


def load_source(file: Pathlike | None = None) -> Source:
    """M87*, with a file's changes. A file that moves the source must also give its jet angle and size."""
    m87 = read_yaml(Location.of(_M87_FILE))
    if file is None:
        return Source.checked(m87)
    with reading(file, "source settings"):
        changes = read_yaml(Location.of(file))
        source = Source.checked(_merge(_by_code(m87), _by_code(changes)))
        moved = separation_deg(source.ra_hours, source.dec_deg, m87["ra_hours"], m87["dec_deg"]) > SAME_SOURCE_DEG
        own = ("name", "jet_angle_deg", "jet_angle_sigma_deg", "theta_g_uas", "theta_g_sigma_uas")
        if moved and (missing := [key for key in own if key not in changes]):
            raise VisinferError(f"a source other than M87* also needs {', '.join(missing)}")
        for station in source.stations:
            source.errors_of(station)
        return source


def position_of(name: str) -> tuple[float, float]:
    """Right ascension in hours and declination, for files that give only a name."""
    key = re.sub(r"[^A-Z0-9]", "", name.upper())
    if key in _M87_NAMES:
        m87 = load_source()
        return m87.ra_hours, m87.dec_deg
    if key not in _POSITIONS:
        raise VisinferError(f"the position of the source {name!r} is not known, and the file does not give it")
    return _POSITIONS[key]


def require_target(source: Source, coverage: Coverage, label: str) -> None:
    if separation_deg(*_POSITIONS["SGRA"], coverage.ra_hours, coverage.dec_deg) < SAME_SOURCE_DEG:
        raise VisinferError(
            f"{label}: Sgr A* is not supported, because interstellar scattering and its variability within a track "
            "are not modelled"
        )
    if (apart_deg := source.degrees_from(coverage.ra_hours, coverage.dec_deg)) >= SAME_SOURCE_DEG:
        raise VisinferError(
            f"{label}: observes {coverage.source!r}, {apart_deg:.3g}° from {source.name}. "
            "Describe that source in a YAML file, then run "
            "`visinfer observe LIBRARY --coverage OBSERVATION --source SOURCE.yaml --out DATASET` and `visinfer sweep`"
        )
