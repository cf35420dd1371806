"""Random numbers that are a function of a key for each sample.

A sample's noise then depends on neither its batch, its device nor the backend. Hashing a counter also fuses into the
compiled step, whereas XLA's own generator takes about 45 ns a number on a CPU, which is more than the network does.
"""

import math

import numpy as np

from visinfer.arrays.ops import Array, ops_of

_GOLDEN = np.uint32(0x9E3779B9)


def scramble(x: Array) -> Array:
    """MurmurHash3's finaliser, a bijection on uint32."""
    ops = ops_of(x)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        x = ops.bitwise_xor(x, ops.right_shift(x, np.uint32(shift))) * np.uint32(factor)
    return ops.bitwise_xor(x, ops.right_shift(x, np.uint32(16)))


def keys_of(*parts: np.ndarray | int) -> np.ndarray:
    """uint32 keys from integers that broadcast together."""
    keys = np.zeros(1, np.uint32)
    for part in map(np.asarray, parts):
        for word in (part.astype(np.int64) >> 32, part):
            keys = scramble(keys + _GOLDEN + word.astype(np.uint32))
    return keys


class Noise:
    """Each call gives fresh numbers, shaped (*keys.shape, *shape)."""

    def __init__(self, keys: Array) -> None:
        self.keys = keys
        self._drawn = 0

    def uniform(self, *shape: int) -> Array:
        """In the open interval (0, 1)."""
        ops, count = ops_of(self.keys), math.prod(shape)
        counters = np.arange(self._drawn + 1, self._drawn + 1 + count, dtype=np.uint32) * _GOLDEN
        self._drawn += count
        bits = ops.right_shift(scramble(self.keys[..., None] + counters), np.uint32(9))
        return ops.reshape((ops.cast(ops.cast(bits, "int32"), "float32") + 0.5) / 2**23, (*self.keys.shape, *shape))

    def normal(self, *shape: int) -> Array:
        return math.sqrt(2) * ops_of(self.keys).erfinv(2 * self.uniform(*shape) - 1)
