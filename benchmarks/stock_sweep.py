"""The default sweep as one would write it with the stock parts: Keras `fit`, and Tune with its MLflow callback.

It has the same network, inputs, folds, search algorithm and scheduler. To its advantage, it corrupts the data once.
"""

from contextlib import chdir
from pathlib import Path

import numpy as np
from ray import tune
from ray.air.integrations.mlflow import MLflowLoggerCallback
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from visinfer.cluster.session import ray_session
from visinfer.models.mlp import Mlp
from visinfer.tables.dataset import Dataset
from visinfer.tables.protocol import Protocol
from visinfer.tables.setup import Setup
from visinfer.training.fitting import REPORTS


def trial(config: dict, inputs: np.ndarray, labels: np.ndarray, left_out: np.ndarray, epochs: int) -> None:
    import keras
    from keras import layers

    def network() -> keras.Model:
        start = keras.Input(inputs.shape[1:])
        x = layers.Dense(config["width"])(start)
        for _ in range(1, config["depth"]):
            x = x + layers.Dense(config["width"])(layers.Dropout(config["dropout"])(keras.ops.silu(x)))
        model = keras.Model(start, layers.Dense(2)(layers.Dropout(config["dropout"])(keras.ops.silu(x))))
        model.compile(keras.optimizers.AdamW(config["learning_rate"], 0.05), "mse")
        return model

    models, estimates = [network() for _ in left_out], np.zeros_like(labels)
    for _ in range(REPORTS):
        for model, rows in zip(models, left_out, strict=True):
            model.fit(inputs[~rows], labels[~rows], batch_size=128, epochs=epochs // REPORTS, verbose=0)
            estimates[rows] = model(inputs[rows])
        tune.report({"score": float(np.mean(((estimates - labels) ** 2).mean(axis=0) / labels.var(axis=0)))})


def stock_sweep(data: Path, folder: Path, trials: int, epochs: int) -> None:
    dataset, protocol, family = Dataset.open(data), Protocol(), Mlp()
    setup = Setup(dataset, protocol, protocol.find_targets(dataset.frames), dataset.coverage_name(None))
    samples, left_out = setup.held_out(setup.scored_on, 1, search=True)
    track = family.track(samples.coverage, setup.simulator, family.anchors([samples.coverage], setup.simulator))
    inputs = family.features(samples.visibilities, track)[samples.windows[:, 0]]
    space = {
        "width": tune.choice([64, 128]),
        "depth": tune.randint(2, 5),
        "dropout": tune.uniform(0, 0.2),
        "learning_rate": tune.loguniform(2e-3, 6e-3),
    }
    scheduler = ASHAScheduler(max_t=REPORTS, grace_period=2, reduction_factor=2)
    with ray_session(), chdir(folder):
        tune.Tuner(
            tune.with_parameters(
                trial, inputs=inputs, labels=setup.labels[samples.frames], left_out=left_out, epochs=epochs
            ),
            param_space=space,
            tune_config=tune.TuneConfig(
                metric="score", mode="min", num_samples=trials, search_alg=OptunaSearch(), scheduler=scheduler
            ),
            run_config=tune.RunConfig(
                storage_path=str(folder / "stock"),
                callbacks=[MLflowLoggerCallback(f"sqlite:///{folder}/stock.db", experiment_name="stock")],
                verbose=0,
            ),
        ).fit()[0].metrics["score"]
