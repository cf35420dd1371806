"""A posterior in words and physical units, judged against the prior."""

from dataclasses import dataclass

import numpy as np

from visinfer.analysis.model import Model
from visinfer.analysis.posterior import Posterior
from visinfer.analysis.prediction import INTERVAL_LEVELS, LEVELS
from visinfer.tables.targets import Target

# An interval this wide, as a share of the prior's own 90% interval, says nothing that the prior does not.
_UNCONSTRAINED = 0.85
# The data must move the odds of a class by this factor, the least that Kass & Raftery (1995) call evidence.
_BAYES_FACTOR = 3
_INTERVAL = np.searchsorted(LEVELS, INTERVAL_LEVELS)


@dataclass(frozen=True)
class Parameter:
    """In physical units, with a 90% interval where the model is calibrated.

    A `one_sided` interval reaches a limit of the range. `probabilities` is for a class. `informative` is False where
    the model did no better than the prior on frames that it had not seen.
    """

    median: float
    lower: float | None
    upper: float | None
    constrained: bool | None
    one_sided: bool | None = None
    probabilities: dict[str, float] | None = None
    informative: bool = True

    def __str__(self) -> str:
        if self.probabilities:
            text = ", ".join(f"{name} {chance:.0%}" for name, chance in self.probabilities.items())
        else:
            values = (value for value in (self.median, self.lower, self.upper) if value is not None)
            middle, *ends = (f"{value:z.2f}" if abs(value) < 0.995 else f"{value:.3g}" for value in values)
            text = f"{middle} [{', '.join(ends)}]" if ends else middle
        if not self.informative:
            return f"{text} no better than the prior"
        if self.constrained is False:
            return f"{text} unconstrained"
        return f"{text} one-sided" if self.one_sided and not self.probabilities else text


def parameters_of(posterior: Posterior, model: Model) -> dict[str, Parameter]:
    """From one posterior, at `LEVELS`."""
    parameters = {}
    for target, own, bounded in zip(model.targets, posterior.quantiles, posterior.bounded(), strict=True):
        interval, informative = bounded[_INTERVAL], target.name not in model.uninformed
        lower, middle, upper = target.to_physical(interval).tolist()
        if not model.calibrations:
            parameters[target.name] = Parameter(middle, None, None, informative and None, informative=informative)
            continue
        classes, constrained = _classes(own, target) if target.classes else (None, _is_narrow(interval, target))
        at_limit = bool(np.isclose(interval[::2], target.limits).any())
        parameters[target.name] = Parameter(
            middle, lower, upper, constrained and informative, at_limit, classes, informative
        )
    return parameters


def _is_narrow(interval: np.ndarray, target: Target) -> bool:
    prior = np.clip(target.prior_quantiles(INTERVAL_LEVELS), *target.limits)
    return bool(np.ptp(interval) < _UNCONSTRAINED * np.ptp(prior))


def _classes(quantiles: np.ndarray, target: Target) -> tuple[dict[str, float], bool]:
    first, prior = (float(np.interp(0.5, each, LEVELS)) for each in (quantiles, target.prior_quantiles(LEVELS)))
    factor = first / (1 - first) * (1 - prior) / prior
    chances = dict(zip(target.classes or (), (first, 1 - first), strict=True))
    return chances, max(factor, 1 / factor) >= _BAYES_FACTOR
