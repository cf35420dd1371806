"""An epoch of each of the paper's networks: the product's loop, per member, against Keras `fit`.

Needs neither Ray, MLflow nor ehtim, so it runs on any GPU: `KERAS_BACKEND=jax python -m benchmarks networks`.
Both sides train on 2,828 samples in batches of 64 and then validate on 353. The values do not affect the time.
"""

import shutil
import subprocess
import time

import keras
import numpy as np

from benchmarks.timing import ratio, seconds
from devkit import paper_keras
from visinfer.arrays.complex import Complex
from visinfer.models.family import Family
from visinfer.models.sequential import Sequential
from visinfer.models.static import Static
from visinfer.simulation.simulator import Simulator
from visinfer.simulation.source import load_source
from visinfer.simulation.tracks import stack_tracks
from visinfer.tables.chunks import Chunk, Role
from visinfer.tables.targets import Target
from visinfer.training.descent import Descent
from visinfer.training.feed import Feed
from visinfer.training.problem import Problem
from visinfer.vlbi.coverage import Coverage

TRAIN, VALIDATION, ROWS, WINDOW = 2828, 353, 274, 10
EPOCHS = 5
# Members in a pack, and the target ratio.
CPU = {"autoencoder": (1, 1), "BiLSTM": (5, 3), "CNN": (10, 8)}
GPU = {"autoencoder": (8, 12), "BiLSTM": (40, 20), "CNN": (40, 200)}


def _problem(family: Family, members: int) -> Problem:
    rng, extra = np.random.default_rng(0), family.frames - 1
    roles = np.repeat([Role.TRAIN, Role.VALIDATION], [TRAIN + extra, VALIDATION + extra])
    count, zeros, ones = len(roles), np.zeros(ROWS, int), np.ones(ROWS)
    rows = zeros, zeros, zeros + 1, *rng.normal(0, 4e9, (2, ROWS)), 0.005 * ones, 0 * ones
    coverage = Coverage(
        "made-up", "M87", 12.5, 12.4, 230e9, 57849, ("AA", "LM"), rng.normal(size=(2, 3)), ones[:1], *rows
    )
    values = Complex(*rng.normal(size=(2, count, 1, ROWS)).astype(np.float32))
    chunk = Chunk(values, np.zeros(count, np.int32), np.zeros(count, int), np.arange(count))
    simulator = Simulator.of(load_source(), "none")
    targets = [Target(name="spin", lower=-1, upper=1), Target(name="r_high", lower=1, upper=160)]
    tracks, labels = stack_tracks([simulator.track(coverage)]), rng.random((count, 2), np.float32)
    return Problem(
        family,
        simulator,
        targets,
        tracks,
        [lambda: chunk],
        labels,
        np.tile(roles, (members, 1)),
        0 * roles,
        range(members),
    )


def _ours_s(family: Family, phase: int, members: int) -> float:
    problem = _problem(family, members)
    feed = Feed(problem)
    descent = Descent(problem, feed, family.phases()[phase], problem.initial_weights(feed.chunk(0)))
    descent.run_epoch()
    return seconds(descent.run_epoch, EPOCHS) / members


def fit_epoch_s(model: keras.Model) -> float:
    rng, ends = np.random.default_rng(0), []

    def arrays(count: int) -> tuple[np.ndarray, object]:
        labels = [rng.random((count, *output.shape[1:]), np.float32) for output in model.outputs]
        return rng.random((count, *model.input_shape[1:]), np.float32), labels if len(labels) > 1 else labels[0]

    model.compile(keras.optimizers.Adam(1e-4), ["mse"] * len(model.outputs))
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    model.fit(
        *arrays(TRAIN),
        batch_size=64,
        epochs=EPOCHS + 1,
        validation_data=arrays(VALIDATION),
        callbacks=[clock],
        verbose=0,
    )
    return float(np.median(np.diff(ends)))


def run() -> None:
    on_gpu = (
        any("gpu" in name.lower() for name in keras.distribution.list_devices())
        if keras.backend.backend() == "jax"
        else _tensorflow_gpu()
    )
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    device = subprocess.check_output(query, text=True).strip() if on_gpu and shutil.which(query[0]) else "CPU"
    networks = {
        "autoencoder": (paper_keras.autoencoder(ROWS)[1], Static(), 0),
        "BiLSTM": (paper_keras.sequential_regressor(WINDOW), Sequential(window=WINDOW), -1),
        "CNN": (paper_keras.static_cnn(), Static(), -1),
    }
    for name, (model, family, phase) in networks.items():
        members, target = (GPU if on_gpu else CPU)[name]
        title = f"{name} epoch, per member of {members}, {device}, Keras on {keras.backend.backend()}"
        ratio(title, fit_epoch_s(model), _ours_s(family, phase, members), target)


def _tensorflow_gpu() -> bool:
    import tensorflow as tf

    return bool(tf.config.list_physical_devices("GPU"))
