"""Visibilities as a network meets them."""

from typing import Any, NamedTuple

import numpy as np

from visinfer.arrays.complex import Complex
from visinfer.arrays.ops import Array


class Visibilities(NamedTuple):
    """`values` is (..., Stokes, rows) in Jy. `present`, of the same shape, is 1 where measured and 0 elsewhere."""

    values: Complex
    present: Array

    def select(self, index: Any) -> "Visibilities":
        return Visibilities(self.values[index], self.present[index])


def join(parts: list[Visibilities]) -> Visibilities:
    real, imag = (np.concatenate([getattr(part.values, name) for part in parts]) for name in ("real", "imag"))
    return Visibilities(Complex(real, imag), np.concatenate([part.present for part in parts]))
