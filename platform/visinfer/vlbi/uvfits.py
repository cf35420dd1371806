"""UVFITS, read and written through ehtim."""

import json
import tempfile
from dataclasses import replace
from typing import Any

import numpy as np

from visinfer.errors import VisinferError
from visinfer.io.fits import open_fits
from visinfer.io.location import Location
from visinfer.vlbi.averaging import RawRows
from visinfer.vlbi.ehtim_bridge import quiet_ehtim, raw_rows
from visinfer.vlbi.observation import Observation

MAX_RAW_ROWS = 5_000_000
MAX_VALUES = 500_000_000
_NOISE_CARD, _ORIGIN_CARD = "VISNOISE", "VISINFER"
# Labels that differ between the frames of one source.
_WHEN = ("dump", "time_m", "time_h")
_PER_ROW = ("frequency_hz", "time_h", "station1", "station2", "u", "v", "visibilities", "weights")


def read_uvfits(location: Location) -> tuple[RawRows, dict[str, Any]]:
    """The file's rows, each IF at its own frequency, and an `Observation`'s fields for a mock."""
    with open_fits(location, "; observations are uncompressed UVFITS, or tables named .csv, .tsv or .txt") as hdus:
        header = hdus[0].header
        _check(hdus)
        polrep = "stokes" if header["CRVAL3"] == 1 else "circ"
        if header["CRVAL3"] == -2:
            header["CRVAL3"] = -1  # ehtim reads a lone hand only if it is called RR
        _flag_repeats(hdus[0].data)
        bands = []
        for index, frequency_hz in enumerate(_band_frequencies_hz(hdus)):
            if (hdus[0].data.data[:, 0, 0, index, :, :2, 2] > 0).any():
                hdus["AIPS AN"].header["FREQ"] = frequency_hz  # ehtim scales u and v by this
                with quiet_ehtim() as ehtim:
                    obsdata = ehtim.io.load.load_obs_uvfits(hdus, polrep=polrep, IF=[index], trial_speedups=True)
                bands.append(raw_rows(obsdata))
    if not bands:
        raise VisinferError("has no unflagged visibilities")
    bands = [replace(band, time_h=band.time_h + 24 * (band.mjd - bands[0].mjd)) for band in bands]
    rows: dict[str, Any] = {name: np.concatenate([getattr(band, name) for band in bands], axis=-1) for name in _PER_ROW}
    labels = json.loads(header.get(_ORIGIN_CARD, "{}")).get("labels")
    truth = labels and {name: value for name, value in labels.items() if name not in _WHEN}
    return replace(bands[0], **rows), {"mock_noise": header.get(_NOISE_CARD), "mock_truth": truth}


def _check(hdus: Any) -> None:
    header = hdus[0].header
    if not header.get("GROUPS"):
        raise VisinferError("is a FITS image or table, not UVFITS visibilities")
    rows = header["GCOUNT"] * header.get("NAXIS5", 1)
    if rows > MAX_RAW_ROWS or hdus[0].size > 4 * MAX_VALUES:
        raise VisinferError(f"has {rows:,} rows; the limits are {MAX_RAW_ROWS:,} rows and {MAX_VALUES:,} values")
    if "AIPS AN" not in hdus:
        raise VisinferError("has no antenna table; it may be truncated")
    if header["CRVAL3"] not in (1, -1, -2):
        raise VisinferError("holds linear-feed products; convert them to circular hands or to Stokes parameters")
    if "SOURCE" in hdus[0].data.parnames and len(np.unique(hdus[0].data.par("SOURCE"))) > 1:
        raise VisinferError("holds several sources; split it into one file for each")


def _flag_repeats(groups: Any) -> None:
    """Keep the first usable row of each time and baseline: ehtim's fast loader fails on a repeat."""
    usable = np.flatnonzero((groups.data[..., :2, 2] > 0).reshape(len(groups), -1).any(axis=1))
    first, second = np.divmod(groups.par("BASELINE").astype(int)[usable], 256)
    keys = groups.par("DATE")[usable] + 1j * (256 * np.minimum(first, second) + np.maximum(first, second))
    groups.data[np.delete(usable, np.unique(keys, return_index=True)[1]), ..., 2] = 0


def _band_frequencies_hz(hdus: Any) -> np.ndarray:
    header = hdus[0].header
    centre = header["CRVAL4"] + ((header["NAXIS4"] + 1) / 2 - header.get("CRPIX4", 1)) * header["CDELT4"]
    return centre + (np.ravel(hdus["AIPS FQ"].data["IF FREQ"][0]) if header["NAXIS5"] > 1 else np.zeros(1))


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


def write_uvfits(observation: Observation, location: Location, provenance: dict[str, Any]) -> None:
    obsdata = to_obsdata(observation)
    with quiet_ehtim() as ehtim:
        hdus = ehtim.io.save.save_obs_uvfits(obsdata)
        if observation.mock_noise:
            hdus[0].header[_NOISE_CARD] = observation.mock_noise
        hdus[0].header[_ORIGIN_CARD] = json.dumps(provenance)
        # astropy writes random groups to real files only.
        with tempfile.TemporaryDirectory() as folder:
            hdus.writeto(f"{folder}/mock.uvfits")
            location.write(Location.of(f"{folder}/mock.uvfits").read())
