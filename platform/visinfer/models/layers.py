"""Keras's layers with a leading member axis on every weight, so that a whole ensemble is one batched product.

Activations are (members, batch, ..., features). Inputs that all members share may have 1 in place of `members`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from visinfer.arrays.noise import Noise
from visinfer.arrays.ops import Array, ops_of
from visinfer.runtime.provenance import seed_of

Weights = dict[str, Array]
Initialiser = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]
_MOMENTUM, _EPSILON = 0.99, 1e-3


def glorot(fan_in: int, fan_out: int) -> Initialiser:
    return lambda rng, shape: rng.uniform(-1, 1, shape) * math.sqrt(6 / (fan_in + fan_out))


def constant(value: float | np.ndarray) -> Initialiser:
    return lambda _, shape: np.broadcast_to(value, shape)


def _orthogonal(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    q, r = np.linalg.qr(rng.normal(size=shape[::-1]))
    return (q * np.sign(np.diag(r))).T


def is_statistic(name: str) -> bool:
    """Whether a weight is measured from data, and not learned by gradient descent."""
    return name.endswith((".mean", ".variance"))


class Net:
    """Weights by name, and the layers that use them.

    With `seeds`, one for each member, a missing weight is created. With `noise`, keyed (members, batch), the layers
    behave as in training: they add to `penalty`, and put their new statistics in `updates`.
    """

    def __init__(self, weights: Weights, *, noise: Noise | None = None, seeds: Sequence[int] = ()) -> None:
        self.weights, self.noise, self.seeds = weights, noise, seeds
        self.penalty: Any = 0.0
        self.updates: Weights = {}

    def weight(self, name: str, shape: tuple[int, ...], initialiser: Initialiser) -> Array:
        if name not in self.weights and self.seeds:
            members = [initialiser(np.random.default_rng(seed_of(seed, name)), shape) for seed in self.seeds]
            self.weights[name] = np.stack(members).astype(np.float32)
        return self.weights[name]

    def vector(self, name: str, like: Array, initial: float | np.ndarray) -> Array:
        """A weight along the last axis of `like`, shaped to broadcast against it."""
        weight = self.weight(name, (like.shape[-1],), constant(initial))
        return ops_of(weight).reshape(weight, (weight.shape[0], *[1] * (len(like.shape) - 2), weight.shape[1]))

    def product(self, name: str, x: Array, units: int, initialiser: Initialiser | None = None, l2: float = 0) -> Array:
        ops, inputs = ops_of(x), x.shape[-1]
        kernel = self.weight(name, (inputs, units), initialiser or glorot(inputs, units))
        if l2:
            self.penalty = self.penalty + l2 * ops.sum(kernel * kernel, axis=(1, 2))
        y = ops.matmul(ops.reshape(x, (x.shape[0], -1, inputs)), kernel)
        return ops.reshape(y, (y.shape[0], *x.shape[1:-1], units))

    def dense(self, name: str, x: Array, units: int, initialiser: Initialiser | None = None, l2: float = 0) -> Array:
        y = self.product(f"{name}.kernel", x, units, initialiser, l2)
        return y + self.vector(f"{name}.bias", y, 0)

    def conv1d(self, name: str, x: Array, filters: int) -> Array:
        """Kernel 3 and `same` padding, on (members, batch, length, channels).

        At stride 1 this is also Conv1DTranspose, with its taps reversed. At length 1 only the middle tap meets data,
        so only that tap is stored.
        """
        ops, initialiser = ops_of(x), glorot(3 * x.shape[-1], 3 * filters)
        if x.shape[2] > 1:
            padded = ops.pad(x, ((0, 0), (0, 0), (1, 1), (0, 0)))
            x = ops.concatenate([padded[:, :, :-2], x, padded[:, :, 2:]], axis=-1)
        return self.dense(name, x, filters, initialiser)

    def dropout(self, x: Array, rate: float) -> Array:
        if self.noise is None or not rate:
            return x
        return x * (ops_of(x).cast(self.noise.uniform(*x.shape[2:]) >= rate, "float32") / (1 - rate))

    def standardise(self, name: str, x: Array, epsilon: float = 0) -> Array:
        mean, variance = self.vector(f"{name}.mean", x, 0), self.vector(f"{name}.variance", x, 1)
        return (x - mean) / ops_of(x).sqrt(variance + epsilon)

    def batch_norm(self, name: str, x: Array) -> Array:
        """Needs a batch of each member's own frames, or left-out frames would enter its statistics."""
        ops = ops_of(x)
        if self.noise is None:
            y = self.standardise(name, x, _EPSILON)
        else:
            axes = tuple(range(1, len(x.shape) - 1))
            mean = ops.mean(x, axis=axes, keepdims=True)
            variance = ops.mean((x - mean) ** 2, axis=axes, keepdims=True)
            for statistic, value, initial in ((f"{name}.mean", mean, 0), (f"{name}.variance", variance, 1)):
                moving = _MOMENTUM * self.vector(statistic, x, initial) + (1 - _MOMENTUM) * value
                self.updates[statistic] = ops.reshape(moving, (-1, x.shape[-1]))
            y = (x - mean) / ops.sqrt(variance + _EPSILON)
        return y * self.vector(f"{name}.gamma", x, 1) + self.vector(f"{name}.beta", x, 0)

    def lstm(self, name: str, x: Array, units: int, *, backwards: bool, l2: float) -> list[Array]:
        """The state after each step of (members, batch, steps, features), in the order of the input."""
        ops = ops_of(x)
        inputs = self.product(f"{name}.kernel", x, 4 * units, l2=l2)
        inputs = inputs + self.vector(f"{name}.bias", inputs, np.repeat([0, 1, 0, 0], units))
        self.weight(f"{name}.recurrent", (units, 4 * units), _orthogonal)
        states: list[Array] = []
        cell = 0.0
        for step in ops.unstack(inputs, axis=2)[:: -1 if backwards else 1]:
            gates = step + self.product(f"{name}.recurrent", states[-1], 4 * units) if states else step
            admit, keep, candidate, emit = ops.split(gates, 4, axis=-1)
            cell = ops.sigmoid(keep) * cell + ops.sigmoid(admit) * ops.tanh(candidate)
            states.append(ops.sigmoid(emit) * ops.tanh(cell))
        return states[:: -1 if backwards else 1]
