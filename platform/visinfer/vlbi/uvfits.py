"""UVFITS random groups, by AIPS Memo 117 (Greisen 2016)."""

import json
import math
from collections import defaultdict
from typing import Any

import numpy as np

from visinfer.errors import VisinferError
from visinfer.io.fits import open_fits
from visinfer.io.location import Location
from visinfer.vlbi.catalogue import M87, Pointing
from visinfer.vlbi.rows import HANDS, MAX_RAW_ROWS, STOKES, RawRows, to_stokes
from visinfer.vlbi.uvfits_tables import Records, flags_of, if_offsets, source_of, stations_of

MAX_VALUES = 500_000_000
_NOISE_CARD, _ORIGIN_CARD = "VISNOISE", "VISINFER"
# Labels that differ between the frames of one source.
_WHEN = ("dump", "time_m", "time_h")
_PRODUCTS = dict(zip((1, 2, 3, 4, -1, -2, -3, -4), (*STOKES, *HANDS), strict=True))
_AXES = ("IF", "FREQ", "STOKES", "COMPLEX")
_MJD_0 = 2400000.5
# Channels that together are wider than this share of their frequency are several bands, as the EHT's are.
_BAND_WIDTH = 0.0088
_VALUES_PER_PASS = 10_000_000


def mock_cards(noise: str, origin: dict[str, Any]) -> dict[str, str]:
    return {_NOISE_CARD: noise, _ORIGIN_CARD: json.dumps(origin)}


def read_uvfits(location: Location, wanted: Pointing = M87) -> tuple[RawRows, dict[str, Any]]:
    """A row for each record and band, and an `Observation`'s fields for a mock.

    Of several sources, it reads the one `wanted`, by default M87.
    """
    advice = "; observations are UVFITS, or tables named .csv, .tsv or .txt"
    with open_fits(location, advice, _require_groups) as hdus, np.errstate(all="ignore"):
        header, parameters = hdus[0].header, _parameters(hdus[0].data)
        records = _records(parameters)
        names, positions_m, station1, station2 = stations_of(hdus, records)
        name, ra_hours, dec_deg, is_wanted = source_of(hdus, records, _axis_position(header), wanted)
        frequency_hz, values, weights, in_table = _bands(hdus, records)
        mjd = math.floor(np.min(records.mjd, where=is_wanted & np.isfinite(records.mjd), initial=1e5))
        u, v = (_required(parameters, key)[:, None] for key in ("UU", "VV"))
        # The standard unit is the second. AIPS itself uses wavelengths at the reference frequency.
        unit = header[f"CRVAL{_axis(header, 'FREQ')}"] if np.median(np.nan_to_num(np.hypot(u, v))) > 100 else 1
        bands = frequency_hz.shape[1]
        raw = RawRows(
            source=name,
            ra_hours=ra_hours,
            dec_deg=dec_deg,
            mjd=mjd,
            stations=names,
            positions_m=positions_m,
            frequency_hz=frequency_hz.ravel(),
            time_h=(24 * (records.mjd - mjd)).repeat(bands),
            station1=station1.repeat(bands),
            station2=station2.repeat(bands),
            u=(u / unit * frequency_hz).ravel(),
            v=(v / unit * frequency_hz).ravel(),
            visibilities=values,
            weights=weights,
        )
    is_wanted = is_wanted.repeat(bands)
    raw = raw.without(~is_wanted, "of other sources").without(in_table[is_wanted], "in the flag table")
    raw = raw.without((raw.station1 < 0) | (raw.station2 < 0), "of a station that no antenna table lists")
    labels = json.loads(header.get(_ORIGIN_CARD, "{}")).get("labels")
    truth = labels and {name: value for name, value in labels.items() if name not in _WHEN}
    return raw, {"mock_noise": header.get(_NOISE_CARD), "mock_truth": truth}


def _axis(header: Any, kind: str) -> int | None:
    numbers = range(2, header["NAXIS"] + 1)
    return next((n for n in numbers if str(header.get(f"CTYPE{n}")).upper().partition("-")[0].strip() == kind), None)


def _length(header: Any, kind: str) -> int:
    return int(header.get(f"NAXIS{_axis(header, kind)}", 1))


def _offsets(header: Any, kind: str) -> np.ndarray:
    """Of each place on the axis, from its reference value."""
    number = _axis(header, kind)
    return (np.arange(_length(header, kind)) + 1 - header.get(f"CRPIX{number}", 1)) * header.get(f"CDELT{number}", 1)


def _axis_position(header: Any) -> tuple[float, float]:
    ra_deg, dec_deg = (header.get(f"CRVAL{_axis(header, kind)}", 0) for kind in ("RA", "DEC"))
    return (ra_deg, dec_deg) if ra_deg or dec_deg else (header.get("OBSRA", 0), header.get("OBSDEC", 0))


def _require_groups(header: Any) -> None:
    if not header.get("GROUPS"):
        raise VisinferError(
            "is a FITS image or table, not UVFITS visibilities; export FITS-IDI or AIPS tables with FITTP or "
            "CASA's exportuvfits"
        )
    if missing := [kind for kind in _AXES[1:] if not _axis(header, kind)]:
        raise VisinferError(f"has no {missing[0]} axis")
    if _length(header, "COMPLEX") != 3:
        raise VisinferError("has no weights beside its visibilities, so their noise is not known")
    lengths = {number: header[f"NAXIS{number}"] for number in range(2, header["NAXIS"] + 1)}
    for number in sorted(set(lengths) - {_axis(header, kind) for kind in _AXES}):
        if lengths[number] != 1:
            raise VisinferError(
                f"has an axis of {lengths[number]} values whose CTYPE{number} is none of {', '.join(_AXES)}"
            )
    values = math.prod(lengths.values())
    if not header["GCOUNT"] or not values:
        raise VisinferError("has no rows")
    _require_size(header["GCOUNT"] * _length(header, "IF"), header["GCOUNT"] * (values + header["PCOUNT"]))


def _require_size(rows: int, values: int) -> None:
    if rows > MAX_RAW_ROWS or values > MAX_VALUES:
        raise VisinferError(
            f"has {rows:,} rows of {values:,} values in all; the limits are {MAX_RAW_ROWS:,} and {MAX_VALUES:,}"
        )


def _parameters(groups: Any) -> dict[str, list[np.ndarray]]:
    """By name, less any projection. The parts of one that is repeated, as DATE is, add up to its value."""
    parts = defaultdict(list)
    for number, name in enumerate(groups.parnames):
        parts[name.upper().partition("-")[0].strip()].append(np.asarray(groups.par(number), float))
    return dict(parts)


def _required(parameters: dict[str, list[np.ndarray]], name: str, start: float = 0) -> np.ndarray:
    if name not in parameters:
        raise VisinferError(f"its rows have no {name}")
    return np.asarray(sum(parameters[name], start))


def _records(parameters: dict[str, list[np.ndarray]]) -> Records:
    mjd = _required(parameters, "DATE", -_MJD_0)
    if not ((mjd > 30_000) & (mjd < 100_000) | ~np.isfinite(mjd)).all():
        raise VisinferError("its DATE is not a Julian date throughout")

    def numbers(name: str, default: Any = 1) -> np.ndarray:
        return np.nan_to_num(parameters.get(name, [default + np.zeros(len(mjd))])[0]).clip(-1, 1e9).round().astype(int)

    if {"ANTENNA1", "ANTENNA2"} <= set(parameters):
        first, second, subarray = numbers("ANTENNA1"), numbers("ANTENNA2"), numbers("SUBARRAY")
    else:
        code = np.nan_to_num(_required(parameters, "BASELINE")).clip(0, 1e9)
        whole = (code + 0.005).astype(int)
        first, second = np.where(whole > 65536, np.divmod(whole - 65536, 2048), np.divmod(whole, 256))
        subarray = numbers("SUBARRAY", 1 + 100 * (code - whole))
    return Records(mjd, first, second, np.maximum(subarray, 1), numbers("SOURCE"), np.maximum(numbers("FREQSEL"), 1))


def _bands(hdus: Any, records: Records) -> tuple[np.ndarray, ...]:
    """Frequencies, (records, bands); then each row's Stokes values, their weights, and whether a table flags it."""
    header = hdus[0].header
    codes = np.round(header[f"CRVAL{_axis(header, 'STOKES')}"] + _offsets(header, "STOKES")).astype(int).tolist()
    if not set(codes) & {1, -1, -2}:
        kind = "linear-feed products" if min(codes) <= -5 else "neither Stokes I nor a parallel hand"
        raise VisinferError(f"holds {kind}; convert it to circular hands or to Stokes parameters")
    shape = [_length(header, kind) for kind in _AXES]
    places = [header["NAXIS"] + 1 - number for kind in _AXES if (number := _axis(header, kind))]
    cube = np.moveaxis(hdus[0].data.data, places, range(-len(places), 0)).reshape(-1, *shape)

    reference_hz = header[f"CRVAL{_axis(header, 'FREQ')}"]
    setup, if_hz, direction = if_offsets(hdus, records, shape[0], header.get(f"CDELT{_axis(header, 'FREQ')}", 1))
    channels_hz = reference_hz + if_hz[..., None] + direction[..., None] * _offsets(header, "FREQ")
    if not ((channels_hz > 1e6) & (channels_hz < 1e13)).all():
        raise VisinferError(f"has a frequency of {channels_hz.flat[0]:.4g} Hz, which is no radio frequency")
    width = np.ptp(channels_hz, axis=-1).max() * shape[1] / max(shape[1] - 1, 1) / channels_hz.min()
    count = int(np.clip(round(width / _BAND_WIDTH), 1, shape[1]))
    _require_size(len(cube) * shape[0] * count, cube.size)
    starts = np.arange(count) * shape[1] // count
    bands_hz = np.add.reduceat(channels_hz, starts, axis=-1) / np.diff(starts, append=shape[1])

    flags, step, parts = flags_of(hdus, records, cube.shape[:-1]), max(1, _VALUES_PER_PASS // cube[0].size), []
    for start in range(0, len(cube), step):
        part = slice(start, start + step)
        parts.append(_mean_of_channels(cube[part].astype(float), None if flags is None else flags[part], starts, codes))
    return bands_hz[setup].reshape(len(cube), -1), *(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))


def _mean_of_channels(
    cube: np.ndarray, flags: np.ndarray | None, starts: np.ndarray, codes: list[int]
) -> tuple[np.ndarray, ...]:
    """From (records, IFs, channels, products, 3), over the channels from each of `starts` to the next."""
    values, given = cube[..., 0] + 1j * cube[..., 1], (cube[..., 2] > 0) & np.isfinite(cube[..., 2])
    unflagged = given if flags is None else given & ~flags
    usable = unflagged & np.isfinite(values)

    def summed(array: np.ndarray) -> np.ndarray:
        return (array if len(starts) == array.shape[2] else np.add.reduceat(array, starts, axis=2)).reshape(
            -1, len(codes)
        )

    weights = summed(np.where(usable, cube[..., 2], 0))
    means = summed(np.where(usable, values * cube[..., 2], 0)) / weights
    # A product with a weight and no number keeps both, so that it is counted for what it is.
    weights = np.where(weights > 0, weights, summed(unflagged) > 0)
    products = {_PRODUCTS[code]: (means[:, n], weights[:, n]) for n, code in enumerate(codes) if code in _PRODUCTS}
    in_table = ((summed(given) > 0) & (weights == 0))[:, np.isin(codes, (1, -1, -2))].any(axis=1)
    stokes, stokes_weights = to_stokes(products)
    return stokes, stokes_weights, in_table & (stokes_weights[0] == 0)
