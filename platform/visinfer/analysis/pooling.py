"""One result for the days and bands of a campaign."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from visinfer.analysis.inference import Estimate
from visinfer.analysis.mixture import mix
from visinfer.analysis.model import Model
from visinfer.analysis.posterior import Posterior
from visinfer.vlbi.observation import Observation

# Observations further apart than this are different snapshots.
_CAMPAIGN_DAYS = 30


class Pooled(NamedTuple):
    """`posterior` is None where there is no pooled result."""

    posterior: Posterior | None
    notes: list[str]


def pool(model: Model, estimates: Sequence[Estimate], observations: Sequence[Observation]) -> Pooled:
    """The mixture of the posteriors. Days and bands see nearly one snapshot, so theirs must not be multiplied."""
    kept = [(each.posterior, each.parameters) for each in estimates if each.parameters]
    if len(kept) < 2:
        return Pooled(None, [])
    days = [each.coverage.mjd for each in observations]
    if max(days) - min(days) > _CAMPAIGN_DAYS or len({each.mock for each in estimates}) > 1:
        why = f"the files are over {_CAMPAIGN_DAYS} days apart, or mix mocks with real data"
        return Pooled(None, [f"No pooled result: {why}."])
    if any(each.mock_truth != observations[0].mock_truth for each in observations):
        return Pooled(None, ["No pooled result: the mocks are of different truths."])

    notes = ["The pooled result leaves out the withheld observations."] if len(kept) < len(estimates) else []
    quantiles = np.array([own.quantiles for own, _ in kept])
    if not model.calibrations:
        return Pooled(replace(kept[0][0], quantiles=quantiles.mean(axis=0)), notes)
    for target in model.targets:
        lower, upper = np.array([(own[target.name].lower, own[target.name].upper) for _, own in kept]).T
        if lower.max() > upper.min():
            notes.append(f"The observations conflict: their intervals for {target.name} do not all overlap.")
    return Pooled(replace(kept[0][0], quantiles=mix(quantiles)), notes)
