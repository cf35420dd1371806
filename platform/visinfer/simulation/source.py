"""What is assumed about a source and the errors of its observations."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator

from visinfer.errors import VisinferError, reading
from visinfer.io.location import Location, Pathlike
from visinfer.io.settings import Settings, read_yaml
from visinfer.vlbi.catalogue import M87, SAME_SOURCE_DEG, SGR_A, Pointing
from visinfer.vlbi.coverage import Coverage
from visinfer.vlbi.stations import station_code

_M87_FILE = Path(__file__).parent / "data" / "m87.yaml"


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

    def errors_at(self, stations: Sequence[str], *names: str) -> dict[str, np.ndarray]:
        """Each of the named errors, at each of the stations."""
        errors = [self.errors_of(station) for station in stations]
        return {name: np.array([getattr(each, name) for each in errors]) for name in names}

    @property
    def pointing(self) -> Pointing:
        return Pointing(self.name, self.ra_hours, self.dec_deg)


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
    m87 = M87._asdict() | read_yaml(Location.of(_M87_FILE))
    if file is None:
        return Source.checked(m87)
    with reading(file, "source settings"):
        changes = read_yaml(Location.of(file))
        source = Source.checked(_merge(_by_code(m87), _by_code(changes)))
        moved = M87.degrees_from(source.ra_hours, source.dec_deg) > SAME_SOURCE_DEG
        own = ("name", "jet_angle_deg", "jet_angle_sigma_deg", "theta_g_uas", "theta_g_sigma_uas")
        if moved and (missing := [key for key in own if key not in changes]):
            raise VisinferError(f"a source other than M87* also needs {', '.join(missing)}")
        for station in source.stations:
            source.errors_of(station)
        return source


def require_target(source: Source, coverage: Coverage, label: str) -> None:
    if SGR_A.degrees_from(coverage.ra_hours, coverage.dec_deg) < SAME_SOURCE_DEG:
        raise VisinferError(
            f"{label}: Sgr A* is not supported, because interstellar scattering and its variability within a track "
            "are not modelled"
        )
    if (apart_deg := source.pointing.degrees_from(coverage.ra_hours, coverage.dec_deg)) >= SAME_SOURCE_DEG:
        raise VisinferError(
            f"{label}: observes {coverage.source!r}, {apart_deg:.3g}° from {source.name}. "
            "Describe that source in a YAML file, then run "
            "`visinfer observe LIBRARY --coverage OBSERVATION --source SOURCE.yaml --out DATASET` and `visinfer sweep`"
        )
