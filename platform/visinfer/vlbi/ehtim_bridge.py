"""ehtim, kept quiet and offline: its `Obsdata` as raw rows, and an observation as its `Obsdata` and its UVFITS."""

import io
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from importlib import import_module
from typing import Any

import numpy as np

from visinfer.errors import VisinferError
from visinfer.io.location import Location
from visinfer.vlbi.observation import Observation
from visinfer.vlbi.rows import HANDS, STOKES, RawRows, to_stokes


@contextmanager
def quiet_ehtim() -> Iterator[Any]:
    """Yields the module. It prints on import and in most calls, and astropy would download Earth rotation tables."""
    import matplotlib
    from astropy.utils import iers

    with (
        redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
        iers.conf.set_temp("auto_download", False),
        iers.conf.set_temp("auto_max_age", None),
        iers.conf.set_temp("iers_degraded_accuracy", "ignore"),
    ):
        if "ehtim" not in sys.modules:
            with matplotlib.rc_context():  # it restyles matplotlib too
                import_module("ehtim")
        yield sys.modules["ehtim"]


def raw_rows(obsdata: Any) -> RawRows:
    if not hasattr(obsdata, "tarr"):
        raise VisinferError("is neither a path nor an ehtim Obsdata")
    with quiet_ehtim():
        obsdata = obsdata if obsdata.timetype == "UTC" else obsdata.switch_timetype("UTC")
    data, names = obsdata.data, [str(name) for name in obsdata.tarr["site"]]
    prefixes = {name: name.lower().removeprefix("i") for name in (HANDS if obsdata.polrep == "circ" else STOKES)}
    with np.errstate(all="ignore"):
        products = {name: (data[f"{own}vis"], data[f"{own}sigma"] ** -2.0) for name, own in prefixes.items()}
    order = np.argsort(names)
    station1, station2 = (order[np.searchsorted(names, data[end], sorter=order)] for end in ("t1", "t2"))
    values, weights = to_stokes(products)
    return RawRows(
        source=obsdata.source,
        ra_hours=obsdata.ra % 24,
        dec_deg=obsdata.dec,
        mjd=obsdata.mjd,
        stations=names,
        positions_m=np.column_stack([obsdata.tarr[axis] for axis in "xyz"]),
        frequency_hz=np.full(len(data), obsdata.rf),
        time_h=data["time"],
        station1=station1,
        station2=station2,
        u=data["u"],
        v=data["v"],
        visibilities=values,
        weights=weights,
    )


def to_obsdata(observation: Observation) -> Any:
    coverage = observation.coverage
    with quiet_ehtim() as ehtim:
        array = np.zeros(len(coverage.stations), ehtim.const_def.DTARR)
        array["site"] = coverage.stations
        array["x"], array["y"], array["z"] = coverage.positions_m.T
        data = np.zeros(len(coverage), ehtim.const_def.DTPOL_STOKES)
        data["time"], data["tint"] = coverage.scan_times_h[coverage.scan], 10
        data["t1"], data["t2"] = array["site"][coverage.station1], array["site"][coverage.station2]
        data["u"], data["v"] = coverage.u, coverage.v
        data["vis"], data["qvis"], data["uvis"], data["vvis"] = observation.visibilities
        data["sigma"] = data["vsigma"] = coverage.sigma_jy
        data["qsigma"] = data["usigma"] = np.where(coverage.polarised, coverage.sigma_cross_jy, coverage.sigma_jy)
        position = coverage.ra_hours, coverage.dec_deg
        return ehtim.obsdata.Obsdata(
            *position, coverage.frequency_hz, 2e9, data, array, source=coverage.source, mjd=coverage.mjd
        )


def write_uvfits(observation: Observation, location: Location, cards: Mapping[str, str]) -> None:
    obsdata = to_obsdata(observation)
    with quiet_ehtim() as ehtim, tempfile.TemporaryDirectory() as folder:
        hdus = ehtim.io.save.save_obs_uvfits(obsdata)
        hdus[0].header.update(cards)
        hdus.writeto(f"{folder}/mock.uvfits")  # astropy writes random groups to real files only
        location.write(Location.of(f"{folder}/mock.uvfits").read())
