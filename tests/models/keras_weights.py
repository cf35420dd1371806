"""Moving packed weights into plain Keras layers of the same names."""

import numpy as np
from keras import layers

from visinfer.models.layers import Net
from visinfer.tables.targets import Target

TARGETS = [Target(name="spin", lower=-1, upper=1), Target(name="r_high", lower=1, upper=160)]


def randomised(network):
    """Two members' weights, with biases and batch statistics moved off their initial values."""
    weights, rng = {}, np.random.default_rng(0)
    network(Net(weights, seeds=(1, 2)))
    scalers = ("input.", "embedding.")
    return {
        name: w if name.startswith(scalers) or w.ndim > 2 else w + rng.random(w.shape, np.float32) / 4
        for name, w in weights.items()
    }


def keras_values(layer, weights, member):
    """By weight name, in the order of the layer's own weights."""
    if isinstance(layer, layers.Bidirectional):
        names = [f"{way}.{part}" for way in ("forward", "backward") for part in ("kernel", "recurrent", "bias")]
    else:
        names = (
            ["gamma", "beta", "mean", "variance"]
            if isinstance(layer, layers.BatchNormalization)
            else ["kernel", "bias"]
        )
    values = {f"{layer.name}.{name}": np.asarray(weights[f"{layer.name}.{name}"][member]) for name in names}
    if isinstance(layer, layers.Conv1D | layers.Conv1DTranspose):
        kernel = values[f"{layer.name}.kernel"]
        if layer.input.shape[1] == 1:
            kernel = np.stack([0 * kernel, kernel, 0 * kernel])
        kernel = kernel.reshape(3, -1, layer.filters)
        values[f"{layer.name}.kernel"] = kernel if isinstance(layer, layers.Conv1D) else kernel[::-1].transpose(0, 2, 1)
    return values


def copy_member(weights, member, model):
    """Returns the names that it used."""
    used = set()
    for layer in model.layers:
        if layer.weights:
            values = keras_values(layer, weights, member)
            layer.set_weights(list(values.values()))
            used |= set(values)
    return used
