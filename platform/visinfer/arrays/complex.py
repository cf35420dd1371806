"""Complex visibilities as pairs of real arrays, since Keras has no portable complex type."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from visinfer.arrays.ops import Array, ops_of


@dataclass(frozen=True)
class Complex:
    real: Array
    imag: Array

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        return cls(values.real.astype(np.float32), values.imag.astype(np.float32))

    @classmethod
    def turn(cls, angle: Array) -> Self:
        return cls(ops_of(angle).cos(angle), ops_of(angle).sin(angle))

    @classmethod
    def stack(cls, parts: list["Complex"], axis: int) -> Self:
        ops = ops_of(parts[0].real)
        return cls(ops.stack([part.real for part in parts], axis), ops.stack([part.imag for part in parts], axis))

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Complex") -> "Complex":
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: "Complex | Array") -> "Complex":
        if not isinstance(other, Complex):
            return Complex(self.real * other, self.imag * other)
        return Complex(self.real * other.real - self.imag * other.imag, self.real * other.imag + self.imag * other.real)

    def __getitem__(self, index: Any) -> "Complex":
        return Complex(self.real[index], self.imag[index])

    def conj(self) -> "Complex":
        return Complex(self.real, -self.imag)

    def times_i(self) -> "Complex":
        return Complex(-self.imag, self.real)

    def power(self) -> Array:
        return self.real * self.real + self.imag * self.imag

    def take(self, indices: Array, axis: int = -1) -> "Complex":
        ops = ops_of(self.real)
        return Complex(ops.take(self.real, indices, axis=axis), ops.take(self.imag, indices, axis=axis))
