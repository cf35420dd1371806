"""`keras.ops`, or NumPy under the same names, chosen by the type of an array.

Importing Keras takes longer than all the rest of `infer`, and these networks are small enough for NumPy to serve.
"""

from typing import Any

import numpy as np
from scipy import special

# A NumPy array, or a tensor of the Keras backend.
Array = Any


class _NumPyOps:
    erf, erfinv, sigmoid = special.erf, special.erfinv, special.expit
    softmax, log_softmax = staticmethod(special.softmax), staticmethod(special.log_softmax)

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)

    @staticmethod
    def cast(x: np.ndarray, dtype: str) -> np.ndarray:
        return x.astype(dtype)

    @staticmethod
    def stop_gradient(x: np.ndarray) -> np.ndarray:
        return x

    @staticmethod
    def relu(x: np.ndarray) -> np.ndarray:
        return np.maximum(x, 0)

    @staticmethod
    def elu(x: np.ndarray) -> np.ndarray:
        return np.maximum(x, np.exp(np.minimum(x, 0)) - 1)

    @staticmethod
    def silu(x: np.ndarray) -> np.ndarray:
        return x / 2 * (1 + np.tanh(x / 2))


_NUMPY = _NumPyOps()


def ops_of(array: Array) -> Any:
    if isinstance(array, np.ndarray):
        return _NUMPY
    import keras

    return keras.ops
