"""A made-up track of short records, and UVFITS files of it in any of the standard's layouts."""

from dataclasses import dataclass, replace

import numpy as np
from astropy.io import fits

from visinfer.vlbi.sky import LIGHT_M_PER_S, RAD_PER_UAS, sidereal_time_h
from visinfer.vlbi.stations import BY_CODE

MJD, RA_DEG, DEC_DEG, FREQUENCY_HZ = 57853, 187.70593076, 12.39112324, 227.07e9
NAMES = ("AA", "AP", "AZ", "JC", "LM", "PV", "SM")
POSITIONS_M = np.array([BY_CODE[name].position_m for name in NAMES])
STARTS_MIN = (182, 203, 227, 243, 266)


@dataclass(frozen=True)
class Records:
    """`values` and `weights` are (records, IFs), of Stokes I. `uv_s` is u + iv in seconds."""

    time_h: np.ndarray
    first: np.ndarray
    second: np.ndarray
    uv_s: np.ndarray
    values: np.ndarray
    weights: np.ndarray
    offsets_hz: tuple = (0,)

    def __getitem__(self, rows):
        return replace(self, **{name: each[rows] for name, each in vars(self).items() if name != "offsets_hz"})

    def __add__(self, other):
        arrays = [name for name in vars(self) if name != "offsets_hz"]
        return replace(self, **{name: np.concatenate([vars(self)[name], vars(other)[name]]) for name in arrays})

    @property
    def scan(self):
        return np.searchsorted(STARTS_MIN, 60 * self.time_h) - 1

    def rephased(self, rng, layer=None):
        """With new station phases for each IF and scan, or each `layer`."""
        layer = self.scan if layer is None else layer
        phase = rng.uniform(0, 7, (layer.max() + 1, len(NAMES), self.values.shape[1]))
        return replace(self, values=self.values * np.exp(1j * (phase[layer, self.first] - phase[layer, self.second])))

    def in_ifs(self, *offsets_hz):
        count = len(offsets_hz)
        parts = {"values": self.values.repeat(count, 1), "weights": self.weights.repeat(count, 1) / count}
        return replace(self, offsets_hz=offsets_hz, **parts)

    def averaged(self, seconds):
        """As ehtim does it: in bins of the clock, each with the time of its middle."""
        bins = self.time_h * 3600 // seconds
        _, some, row = np.unique([bins, self.first, self.second], axis=1, return_index=True, return_inverse=True)
        share = (row == np.arange(len(some))[:, None]) / np.bincount(row)[:, None]
        means = {"uv_s": share @ self.uv_s, "values": share @ self.values, "weights": (share > 0) @ self.weights}
        return replace(self[some], time_h=(bins[some] + 0.5) * seconds / 3600, **means)

    def reversed(self, rows):
        first, second = np.where(rows, [self.second, self.first], [self.first, self.second])
        values = np.where(rows[:, None], self.values.conj(), self.values)
        return replace(self, first=first, second=second, uv_s=np.where(rows, -self.uv_s, self.uv_s), values=values)


def track(starts_min=STARTS_MIN, records=12, step_s=20):
    """Two points of light, with thermal noise."""
    times_h = (np.array(starts_min)[:, None] / 60 + (np.arange(records) + 0.5) * step_s / 3600).ravel()
    pairs = np.triu_indices(len(NAMES), 1)
    time_h, (first, second) = times_h.repeat(len(pairs[0])), np.tile(pairs, len(times_h))
    x, y, z = (POSITIONS_M[first] - POSITIONS_M[second]).T / LIGHT_M_PER_S
    hour, dec = np.radians(15 * sidereal_time_h(MJD, time_h) - RA_DEG), np.radians(DEC_DEG)
    u, v = x * np.sin(hour) + y * np.cos(hour), (y * np.sin(hour) - x * np.cos(hour)) * np.sin(dec) + z * np.cos(dec)
    clean = 0.4 + 0.15 * np.exp(2j * np.pi * FREQUENCY_HZ * RAD_PER_UAS * (12 * u + 9 * v))
    noise = np.random.default_rng(0).normal(size=(len(u), 2)) @ [0.03, 0.03j]
    return Records(time_h, first, second, u + 1j * v, (clean + noise)[:, None], np.full((len(u), 1), 0.03**-2))


def table(name, version=1, header=(), **columns):
    hdu = fits.BinTableHDU.from_columns(
        np.rec.fromarrays(
            [np.asarray(each) for each in columns.values()],
            [(key.replace("_", " "), np.asarray(each).dtype, np.shape(each)[1:]) for key, each in columns.items()],
        )
    )
    hdu.header.update({"EXTNAME": f"AIPS {name}", "EXTVER": version} | dict(header))
    return hdu


def antennas(numbers=range(1, 8), names=NAMES, positions_m=POSITIONS_M, version=1, **header):
    return table("AN", version, header, ANNAME=np.array(names, "S8"), STABXYZ=positions_m, NOSTA=list(numbers))


def hdus_of(records, numbers=range(1, 8), channels=1, subarray=1, tables=None, **parameters):
    """RR and LL, each with half of the weight. `parameters` are added, or with None taken out."""
    numbers, ifs = np.array(numbers), records.values.shape[1]
    cube = np.stack([records.values.real, records.values.imag, records.weights / (2 * channels)], axis=-1)
    cube = np.broadcast_to(cube[:, None, None, :, None, None], (len(cube), 1, 1, ifs, channels, 2, 3))
    baseline = 256 * numbers[records.first] + numbers[records.second] + (subarray - 1) / 100
    given = {"UU---SIN": records.uv_s.real, "VV---SIN": records.uv_s.imag, "BASELINE": baseline} | parameters
    given = [(name, each) for name, each in given.items() if each is not None]
    given += [("DATE", np.full(len(cube), MJD + 2400000.5)), ("DATE", records.time_h / 24)]
    names, columns = zip(*given, strict=True)
    hdu = fits.GroupsHDU(fits.GroupData(cube.astype("f4"), bitpix=-32, parnames=list(names), pardata=list(columns)))
    axes = {
        "COMPLEX": (1, 1, 1),
        "STOKES": (-1, -1, 1),
        "FREQ": (FREQUENCY_HZ, 1e9 / channels, (channels + 1) / 2),
        "IF": (1, 1, 1),
        "RA": (RA_DEG, 1, 1),
        "DEC": (DEC_DEG, 1, 1),
    }
    for number, (kind, values) in enumerate(axes.items(), 2):
        keys = (f"{key}{number}" for key in ("CTYPE", "CRVAL", "CDELT", "CRPIX"))
        hdu.header.update(zip(keys, (kind, *values), strict=True))
    hdu.header.update({"OBJECT": "M87", "DATE-OBS": "2017-04-10"})
    frequencies = table("FQ", FRQSEL=[1], IF_FREQ=np.array([records.offsets_hz], float))
    return fits.HDUList([hdu, frequencies, *(tables or [antennas(numbers)])])


def flag_table(*rows, version=1):
    everything = {"SOURCE": 0, "SUBARRAY": 0, "ANTS": (0, 0), "TIME_RANGE": (0.0, 0.0), "IFS": (0, 0), "CHANS": (0, 0)}
    rows = [everything | {"PFLAGS": (True,) * 4} | row for row in rows]
    return table("FG", version, **{key: [row[key] for row in rows] for key in rows[0]})
