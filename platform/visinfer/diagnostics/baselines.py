"""What a constant guess, ridge regression and a forest achieve on the same frames."""

from typing import Any

import numpy as np
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from visinfer.diagnostics.held_out import HeldOut
from visinfer.models.mlp import Mlp
from visinfer.tables.chunks import Role
from visinfer.tables.samples import Samples, in_passes, thinned
from visinfer.tables.setup import Setup

_TRAINING_FRAMES = 8000


def _regressors() -> dict[str, Any]:
    return {
        "constant": DummyRegressor(),
        "ridge": make_pipeline(StandardScaler(), Ridge(alpha=100)),
        "forest": RandomForestRegressor(
            48, max_features="sqrt", min_samples_leaf=5, max_samples=0.5, n_jobs=-1, random_state=0
        ),
    }


def baseline_estimates(held_out: HeldOut, training: Setup) -> dict[str, np.ndarray]:
    """Each is fitted to the training frames of each member, on the default family's inputs for one epoch."""
    family, simulator, frames = Mlp(), held_out.model.simulator, training.dataset.frames
    balanced = training.prior.balanced(training.protocol.selected(frames))
    learned = training.draw(training.scored_on, thinned(balanced, _TRAINING_FRAMES), seed=1)
    anchors = family.anchors([learned.coverage], simulator)

    def features(samples: Samples) -> np.ndarray:
        track = family.track(samples.coverage, simulator, anchors)
        rows = np.concatenate([family.features(part, track) for part in in_passes(samples.visibilities)])
        return rows[samples.windows[:, -1]]

    inputs, scored_inputs, allowed = features(learned), features(held_out.samples), held_out.allowed[0]
    sums = {name: np.zeros_like(held_out.truth) for name in _regressors()}
    for roles, scored in zip(training.folds.roles, allowed, strict=True):
        own = roles[learned.frames] == Role.TRAIN
        for name, regressor in _regressors().items() if scored.any() else ():
            regressor.fit(inputs[own], training.labels[learned.frames[own]].squeeze())
            sums[name][scored] += regressor.predict(scored_inputs[scored]).reshape(scored.sum(), -1)
    return {name: total / np.maximum(allowed.sum(axis=0), 1)[:, None] for name, total in sums.items()}
