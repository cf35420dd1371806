"""What every reader of observations returns: rows before averaging, and the count of what became of them."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

HANDS, STOKES = ("RR", "LL", "RL", "LR"), ("I", "Q", "U", "V")
MAX_RAW_ROWS = 5_000_000
_PER_ROW = ("frequency_hz", "time_h", "station1", "station2", "u", "v", "visibilities", "weights")


@dataclass(frozen=True)
class RowCounts:
    """Of the rows `read`, counting each IF, some are `flagged` and some `merged` into others by averaging.

    Of those that remain, a model leaves some `unused`. Both `flagged` and `unused` are by reason.
    """

    read: int
    flagged: dict[str, int]
    merged: int
    unused: dict[str, int] = field(default_factory=dict)

    def __str__(self) -> str:
        def listed(what: str, counts: dict[str, int]) -> str:
            reasons = "; ".join(f"{count:,} {reason}" for reason, count in counts.items())
            return f"{sum(counts.values()):,} {what}" + (f" ({reasons})" if counts else "")

        parts = [f"{self.read:,} read", listed("flagged", self.flagged), f"{self.merged:,} merged by averaging"]
        return ", ".join(parts + [listed("unused", self.unused)] * bool(self.unused))


def too_short(limit_glambda: float) -> str:
    return f"under {limit_glambda:g} Gλ, which see the extended jet"


@dataclass(frozen=True)
class RawRows:
    """Rows in any order. `visibilities` and `weights` (1/σ²) are (Stokes, rows); a weight of 0 means not measured.

    `time_h` counts from the start of the day `mjd`. `flagged` counts, by reason, the rows that have been left out.
    """

    source: str
    ra_hours: float
    dec_deg: float
    mjd: int
    stations: list[str]
    positions_m: np.ndarray
    frequency_hz: np.ndarray
    time_h: np.ndarray
    station1: np.ndarray
    station2: np.ndarray
    u: np.ndarray
    v: np.ndarray
    visibilities: np.ndarray
    weights: np.ndarray
    flagged: dict[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.u)

    def without(self, rows: np.ndarray, reason: str) -> Self:
        if not rows.any():
            return self
        flagged = dict(Counter(self.flagged) + Counter({reason: int(rows.sum())}))
        return replace(self, flagged=flagged, **{name: getattr(self, name)[..., ~rows] for name in _PER_ROW})


def to_stokes(products: dict[str, tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Visibilities and weights, (Stokes, rows), from those of some of the `HANDS` or of the `STOKES` parameters.

    Stokes I comes from whichever hands a row has, and Q, U and V only from all four. A missing value is not
    measured, whatever its weight; Stokes I is NaN where that leaves nothing.
    """
    names = STOKES if set(products) & set(STOKES) else HANDS
    absent = (np.zeros(len(next(iter(products.values()))[0])),) * 2
    values, weights = (np.stack(part) for part in zip(*(products.get(name, absent) for name in names), strict=True))
    totals = np.isin(names, ("I", "RR", "LL"))[:, None]
    with np.errstate(all="ignore"):
        # Some programs write what is missing as zero, and keep its weight. A file of zeros alone is a coverage.
        is_zero = (values == 0) & totals & bool((np.abs(values[totals[:, 0]]) > 0).any())
        spoilt = (weights > 0) & (~np.isfinite(values) | is_zero)
        measured = (weights > 0) & np.isfinite(weights) & ~spoilt
        values, weights = np.where(measured, values, 0j), np.where(measured, weights, 0.0)
        if names == HANDS:
            values, weights = _from_hands(values, weights)
    # Stokes I releases fill their cross-hands with zeros, which are not a measurement of an unpolarised source.
    weights[1:] *= (weights[1:3] > 0).all(axis=0) & values[1:3].any(axis=0)
    values[0, (weights[0] == 0) & (spoilt & totals).any(axis=0)] = np.nan
    return values, weights


def _from_hands(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rr, ll, rl, lr = values
    both = (weights[:2] > 0).all(axis=0)
    parallel, cross = 4 / (1 / weights[0] + 1 / weights[1]), 4 / (1 / weights[2] + 1 / weights[3]) * both
    stokes = np.stack([(rr + ll) / (1 + both), (rl + lr) / 2, (rl - lr) / 2j, (rr - ll) / 2])
    return stokes, np.stack([np.where(both, parallel, weights[0] + weights[1]), cross, cross, parallel])
