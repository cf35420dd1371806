"""Each packed network against the same table in plain Keras, weight for weight."""

import keras
import numpy as np
import pytest

from devkit import paper_keras
from tests.models.keras_weights import TARGETS, copy_member, randomised
from visinfer.models.autoencoder import resampling
from visinfer.models.layers import Net
from visinfer.models.sequential import Sequential
from visinfer.models.static import Static

RNG = np.random.default_rng(0)


def check(network, model, inputs):
    """Runs two members in NumPy and on the backend, and compares the second with Keras."""
    weights = randomised(lambda net: network(net, inputs[None]))
    assert copy_member(weights, 1, model) == {name for name in weights if not name.startswith(("input.", "embedding."))}
    expected = model(inputs)
    expected = np.stack(expected, axis=1) if isinstance(expected, list) else expected
    np.testing.assert_allclose(network(Net(weights), inputs[None])[1], expected, atol=2e-5)
    tensors = keras.tree.map_structure(keras.ops.convert_to_tensor, (weights, inputs[None]))
    np.testing.assert_allclose(network(Net(tensors[0]), tensors[1])[1], expected, atol=2e-5)


def test_table_6_is_the_autoencoder():
    family, inputs = Static(), RNG.normal(size=(3, 17, 4)).astype(np.float32)
    check(lambda net, x: family.decode(net, family.encode(net, x), 17), paper_keras.autoencoder(17)[1], inputs)


def test_table_7_is_the_language_model():
    inputs = RNG.normal(size=(3, 6, 50)).astype(np.float32)
    check(lambda net, x: Sequential().language_model(net, x, 0.0), paper_keras.language_model(6), inputs)


def test_table_8_is_the_sequential_regressor():
    inputs = RNG.normal(size=(3, 6, 50)).astype(np.float32)
    check(lambda net, x: Sequential().outputs(net, x, TARGETS), paper_keras.sequential_regressor(6), inputs)


def test_table_9_is_the_static_regressor():
    inputs = RNG.normal(size=(3, 1, 50)).astype(np.float32)
    check(lambda net, x: Static().outputs(net, x, TARGETS), paper_keras.static_cnn(), inputs)


def test_masking_hides_a_step_from_both_directions():
    family, steps = Sequential(), RNG.normal(size=(1, 2, 5, 50)).astype(np.float32)
    hidden = (np.arange(5) == 2).astype(np.float32)[:, None]
    net = Net(randomised(lambda net: family.language_model(net, steps, hidden)))

    def change_from(step):
        altered = steps + (np.arange(5) == step)[:, None]
        return np.abs(family.language_model(net, altered, hidden) - family.language_model(net, steps, hidden)).max(
            axis=(0, 1, 3)
        )

    assert not change_from(2).any()
    assert change_from(1)[2] > 1e-3
    assert change_from(3)[2] > 1e-3


@pytest.mark.parametrize(("resolution", "expected"), [(0.5, [1, 5, 9]), (11 / 6, range(11))])
def test_resolution_bins_or_interpolates(resolution, expected):
    np.testing.assert_allclose(np.arange(0, 12, 2) @ resampling(6, resolution), expected, atol=1e-9)
