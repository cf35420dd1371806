"""The labels that a model infers, and the units that it works in."""

import math
from typing import Self

import numpy as np

from visinfer.errors import VisinferError
from visinfer.io.settings import Settings
from visinfer.tables.prior import GRID_DECIMALS

# Accretion cannot spin a black hole up any further (Thorne 1974).
MAX_SPIN = 0.998


class Target(Settings):
    """A label, with its limits in physical units.

    Spin is its own model unit, and R_high's is log R_high / log 160, as in the paper. Any other number runs from 0 to 1
    between its limits, and a label of two `classes` is 0 or 1.

    The prior gives each value of the `grid`, in model units, its `mass`, spread over half a step to either side. What
    falls beyond a limit sits on it. Without a grid, the prior is uniform.
    """

    name: str
    lower: float
    upper: float
    classes: tuple[str, str] | None = None
    grid: tuple[float, ...] = ()
    mass: tuple[float, ...] = ()

    @classmethod
    def of(cls, name: str, values: np.ndarray) -> Self:
        distinct = sorted(set(values.tolist()))
        if len(distinct) < 2:
            raise VisinferError(f"the target {name!r} is {distinct[0]} in every frame; take it out of `targets`")
        if isinstance(distinct[0], str):
            if len(distinct) > 2:
                raise VisinferError(f"a text target must have two classes, but {name!r} has {len(distinct)}")
            return cls(name=name, lower=0, upper=1, classes=tuple(distinct))
        if name == "spin":
            lower, *_, upper = _edges(np.unique(np.round(distinct, GRID_DECIMALS))).clip(-MAX_SPIN, MAX_SPIN)
            return cls(name=name, lower=min(lower, distinct[0]), upper=max(upper, distinct[-1]))
        return cls(name=name, lower=distinct[0], upper=distinct[-1])

    def with_prior(self, labels: np.ndarray, weights: np.ndarray) -> Self:
        """From each frame's label, in model units, and its weight."""
        value = np.unique(labels.round(GRID_DECIMALS) + 0.0, return_inverse=True)[1]
        mass = np.bincount(value, weights)
        grid = np.bincount(value, weights * labels) / mass
        shares = {"grid": grid.round(6), "mass": (mass / mass.sum()).round(9)}
        return self.model_copy(update={name: tuple(each.tolist()) for name, each in shares.items()})

    def prior_quantiles(self, levels: np.ndarray) -> np.ndarray:
        """In model units, before they are bounded."""
        if len(self.grid) < 2:
            return np.interp(levels, (0, 1), self.limits)
        return np.interp(levels, np.cumsum([0, *self.mass]), _edges(np.array(self.grid)))

    @property
    def unit(self) -> str:
        return {"spin": "spin", "r_high": "log R_high / log 160"}.get(self.name, "fraction of the range")

    @property
    def limits(self) -> tuple[float, float]:
        """In model units."""
        lower, upper = self._scale(np.array([self.lower, self.upper]))
        return float(lower), float(upper)

    def to_model(self, values: np.ndarray) -> np.ndarray:
        return self._scale(values == self.classes[1] if self.classes else values.astype(float))

    def _scale(self, values: np.ndarray) -> np.ndarray:
        if self.name == "r_high":
            return np.log(values) / math.log(160)
        return values if self.name == "spin" else (values - self.lower) / (self.upper - self.lower)

    def to_physical(self, values: np.ndarray) -> np.ndarray:
        if self.name == "r_high":
            return 160.0**values
        return values if self.name == "spin" else self.lower + values * (self.upper - self.lower)


def _edges(grid: np.ndarray) -> np.ndarray:
    """Half way between neighbours, and half a step beyond each end."""
    padded = np.pad(grid, 1, "reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2
