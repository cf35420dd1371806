"""The score that a search minimises."""

from collections.abc import Sequence

import numpy as np

from visinfer.analysis.posterior import Posterior
from visinfer.analysis.prediction import Predictor
from visinfer.errors import VisinferError
from visinfer.models.pack import Pack
from visinfer.tables.setup import Setup
from visinfer.tables.targets import Target

# Below this share of the prior's variance explained, a model has learned nothing that a search's luck could not give.
MIN_R2 = 0.05


def uninformed_note(name: str, r2: float) -> str:
    return (
        f"The model is no better than the prior for {name} (R² = {r2:.2f} on frames left out), so it measures nothing."
    )


def variance_of(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.average((values - np.average(values, axis=0, weights=weights)) ** 2, axis=0, weights=weights)


def search_score(
    estimates: np.ndarray, truth: np.ndarray, targets: Sequence[Target], weights: np.ndarray
) -> dict[str, float]:
    """`score` is the mean of 1 − R² over the targets: 0 is perfect, and 1 is as good as the prior's mean."""
    mse = np.average((estimates - truth) ** 2, axis=0, weights=weights)
    variance = np.maximum(variance_of(truth, weights), 1e-12)
    scores = {"score": float(np.mean(mse / variance))}
    for target, error, spread in zip(targets, mse, variance, strict=True):
        scores |= {f"rmse_{target.name}": float(np.sqrt(error)), f"r2_{target.name}": float(1 - error / spread)}
    return scores


class SearchScorer:
    """Scores one pack as it trains, on the frames that each member has left out."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._predictor: Predictor | None = None

    def __call__(self, pack: Pack) -> dict[str, float]:
        setup = self._setup
        samples, allowed = setup.held_out(setup.scored_on, pack.family.frames, search=True)
        self._predictor = self._predictor or Predictor(pack, samples, setup.simulator, allowed)
        if setup.protocol.split == "simulation":
            pack.require_unseen(setup.simulations[samples.frames], allowed)
        members = self._predictor.members(pack, setup.targets, np.array([0.5]))
        quantiles = np.sum(members, axis=0, where=allowed[..., None, None]) / allowed.sum(axis=0)[:, None, None]
        estimates = Posterior(quantiles, setup.targets, pack.family.bounded).median()
        truth, weights = setup.labels[samples.frames], setup.prior.weights(samples.frames)
        scores = search_score(estimates, truth, setup.targets, weights)
        if not np.isfinite(scores["score"]):
            raise VisinferError(f"training diverged: the score is {scores['score']}; lower the learning rate")
        return scores
