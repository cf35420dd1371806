"""A user's own network on all its folds: the product's loop against Keras `fit` on each fold in turn.

Both sides include compiling. To its advantage, `fit` is given features that were corrupted once, beforehand.
"""

from functools import partial

import keras
import numpy as np

from benchmarks.inputs import scratch
from benchmarks.timing import ratio, seconds
from devkit.inputs import ROOT, build
from visinfer.io.location import Location
from visinfer.search.space import load_space
from visinfer.simulation.source import load_source
from visinfer.tables.chunks import Role
from visinfer.tables.recipe import Recipe
from visinfer.tables.setup import Setup
from visinfer.training.fitting import train
from visinfer.training.job import Job
from visinfer.vlbi.reading import read_coverage


def dense(inputs: keras.KerasTensor, *, units: int) -> keras.KerasTensor:
    return keras.layers.Dense(units, activation="gelu")(inputs)


NETWORKS = {
    "dense": {"build": "benchmarks.own:dense", "units": 64, "epochs": 20},
    "convolution": {"build": f"{ROOT}/examples/convolution.py:build", "inputs": "tokens", "filters": 8, "epochs": 4},
    "queries": {"build": f"{ROOT}/examples/attention.py:build", "inputs": "tokens", "width": 16, "epochs": 2},
}


def _fit_folds(job: Job, features: np.ndarray) -> None:
    family, labels = job.family, job.setup.labels
    function = family.definition.load()
    for roles in job.roles:
        inputs, own = keras.Input(features.shape[1:]), roles == Role.TRAIN
        hidden = keras.layers.Flatten()(function(inputs, **dict(family.arguments)))
        model = keras.Model(inputs, keras.layers.Dense(labels.shape[1])(hidden))
        model.compile(keras.optimizers.AdamW(family.learning_rate), "mse")
        model.fit(features[own], labels[own], batch_size=family.batch_size, epochs=family.epochs, verbose=0)


def run() -> None:
    source = load_source()
    coverage = read_coverage("eht-2017", source.pointing)
    with scratch() as folder:
        dataset = build("bundled", Recipe(source, [coverage], [], draws=2, stokes="I", seed=0), folder / "data")
        for name, settings in NETWORKS.items():
            space = load_space({"families": {name: settings}})
            setup = Setup(dataset, space.protocol, space.protocol.find_targets(dataset.frames), coverage.name)
            job = Job(setup, space.longest()[0], coverage.name, 0, Location.of(folder))
            samples = setup.draw(coverage.name, np.ones(len(dataset.frames), bool))
            track = job.family.track(coverage, setup.simulator, job.anchors())
            features = job.family.features(samples.visibilities, track)[samples.windows[:, 0]]
            title = f"{name}, {len(job.roles)} folds of {job.family.epochs} training epochs"
            ratio(title, seconds(partial(_fit_folds, job, features)), seconds(partial(train, job)), 2)
