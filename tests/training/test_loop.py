import subprocess
import sys
from dataclasses import replace

import keras
import numpy as np
import pytest

from devkit import paper_keras
from tests.models.keras_weights import TARGETS, copy_member, keras_values, randomised
from visinfer.arrays.noise import Noise
from visinfer.models.family import Batch
from visinfer.models.mlp import Mlp
from visinfer.models.sequential import Sequential
from visinfer.models.static import Static
from visinfer.training.backend import to_host
from visinfer.training.loop import Loop

RNG = np.random.default_rng(0)
LABELS = RNG.random((1, 16, 2), np.float32)


def stepped(phase, weights, inputs, *, keys=(1, 2), weight=None, labels=LABELS, steps=2):
    weight = np.ones((len(keys), 16), np.float32) if weight is None else weight
    noise_keys = np.array(keys, np.uint32)[:, None] + 1000 * np.arange(16, dtype=np.uint32)
    loop = Loop(
        phase, lambda data, step: Batch(data["inputs"], data["labels"], step["weight"], Noise(data["keys"]), TARGETS)
    )
    plan = {
        "rate": np.full(steps, 1e-3, np.float32),
        "weight": np.stack([weight] * steps),
        "steps": np.array(steps, np.int32),
    }
    state = to_host(loop.train(loop.start(weights), {"inputs": inputs, "labels": labels, "keys": noise_keys}, plan)[0])
    return state["fixed"] | state["weights"]


@pytest.mark.parametrize(
    ("family", "model"),
    [
        (Static(dropout=0), lambda: paper_keras.static_cnn(0)),
        (
            Sequential(window=3, dropout=0, transferred_learning_rate=1e-4),
            lambda: paper_keras.sequential_regressor(3, 0),
        ),
    ],
    ids=["static", "sequential"],
)
def test_training_steps_equal_plain_keras(family, model):
    inputs, model = RNG.normal(size=(1, 16, family.frames, 50)).astype(np.float32), model()
    before = randomised(lambda net: family.outputs(net, inputs, TARGETS))
    copy_member(before, 1, model)
    model.compile(keras.optimizers.Adam(1e-3), ["mse", "mse"], run_eagerly=True)
    for _ in range(2):
        model.train_on_batch(inputs[0], [LABELS[0, :, :1], LABELS[0, :, 1:]])
    after = stepped(family.phases()[-1], before, inputs)
    for layer in (layer for layer in model.layers if layer.weights):
        for ours, theirs in zip(keras_values(layer, after, 1).values(), layer.get_weights(), strict=True):
            # Adam magnifies rounding where a gradient is nearly zero, so a few entries may differ.
            assert np.quantile(np.abs(ours - theirs), 0.9) < 2e-5
    assert np.abs(after["head.spin.dense1.kernel"] - before["head.spin.dense1.kernel"]).mean() > 5e-4


def test_transferred_layers_are_the_language_models_and_have_their_own_rate():
    family, inputs = (
        Sequential(window=2, transferred_learning_rate=1e-5),
        RNG.normal(size=(1, 16, 2, 50)).astype(np.float32),
    )
    pretrained = randomised(lambda net: family.language_model(net, inputs, 0.0))
    before = randomised(lambda net: family.outputs(net, inputs, TARGETS)) | pretrained
    after = stepped(family.phases()[-1], before, inputs, steps=1)
    moved = {name: np.abs(after[name] - before[name]).max() for name in before}
    assert [moved[name] for name in pretrained if name.startswith("lstm")] == pytest.approx([1e-4] * 12, rel=0.02)
    assert moved["head.spin.dense1.kernel"] == pytest.approx(1e-3, rel=0.02)
    assert moved["language.output.kernel"] == 0


def test_packed_members_equal_separate_ones_and_ignore_left_out_samples():
    family, inputs = Mlp(width=8, mixup=0.5), RNG.normal(size=(1, 16, 1, 12)).astype(np.float32)
    phase = replace(family.phases()[0], weight_decay=0.1)
    before = randomised(lambda net: family.outputs(net, inputs, TARGETS))
    weight = np.stack([np.ones(16), np.arange(16) % 4 > 0]).astype(np.float32)
    packed = stepped(phase, before, inputs, weight=weight, steps=4)
    left_out = weight[1:, :, None] == 0
    other_data = {"inputs": np.where(left_out[..., None], 5, inputs), "labels": np.where(left_out, -LABELS, LABELS)}
    alone = stepped(
        phase, {name: w[1:] for name, w in before.items()}, keys=(2,), weight=weight[1:], steps=4, **other_data
    )
    for name in before:
        np.testing.assert_allclose(packed[name][1], alone[name][0], atol=1e-6)
        assert np.abs(packed[name] - before[name]).max() > 1e-4


def test_models_and_the_transform_import_without_the_heavy_libraries():
    code = "import sys, visinfer.vlbi.transform, visinfer.analysis.inference; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"ray", "mlflow", "tensorflow", "keras", "ehtim"} & set(loaded)
