"""The figures of an evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from visinfer.analysis.calibration import coverage_curve
from visinfer.analysis.prediction import INTERVAL_LEVELS, LEVELS, median
from visinfer.analysis.verdict import WITHHOLD_BELOW
from visinfer.diagnostics.held_out import HeldOut
from visinfer.diagnostics.metrics import summarise
from visinfer.tables.targets import Target


@dataclass(frozen=True)
class Predictions:
    """`quantiles` is (samples, targets, `LEVELS`). `withheld` is known only where no sample set the verdict's null."""

    quantiles: np.ndarray
    truth: np.ndarray
    simulations: np.ndarray
    weights: np.ndarray
    calibrated: bool
    withheld: np.ndarray | None

    @classmethod
    def of(cls, held_out: HeldOut) -> "Predictions":
        model, samples = held_out.model, held_out.samples
        reference, withheld = model.references.get(model.key(samples.coverage)), None
        if reference and not np.isin(held_out.simulations, list(model.frame_hashes)).any():
            withheld = reference.p_values(samples, model.simulator)[0] < WITHHOLD_BELOW
        known = held_out.truth, held_out.simulations, held_out.weights
        return cls(held_out.quantiles(levels=LEVELS), *known, bool(model.calibrations), withheld)

    @classmethod
    def join(cls, parts: Sequence["Predictions"], order: np.ndarray, weights: np.ndarray) -> "Predictions":
        def joined(name: str) -> Any:
            arrays = [getattr(part, name) for part in parts]
            return None if any(array is None for array in arrays) else np.concatenate(arrays)[order]

        calibrated = all(part.calibrated for part in parts)
        return cls(joined("quantiles"), joined("truth"), joined("simulations"), weights, calibrated, joined("withheld"))


def figures_of(predictions: Predictions, targets: Sequence[Target], baselines: dict[str, np.ndarray]) -> dict[str, Any]:
    truth, names, weights = predictions.truth, predictions.simulations, predictions.weights
    intervals = predictions.quantiles[..., np.searchsorted(LEVELS, INTERVAL_LEVELS)]

    def scores(rows: np.ndarray, estimates: np.ndarray | None = None) -> dict[str, Any]:
        found = {}
        for index, target in enumerate(targets):
            own = median(intervals) if estimates is None else estimates
            interval = intervals[rows, index] if estimates is None and predictions.calibrated else None
            figures = summarise(own[rows, index], truth[rows, index], names[rows], weights[rows], interval)
            found[target.name] = figures | {"unit": target.unit}
            if target.classes:
                is_right = (own[rows, index] > 0.5) == truth[rows, index]
                found[target.name]["accuracy"] = float(np.average(is_right, weights=weights[rows]))
        return found

    everything = np.ones(len(names), bool)
    in_order = sorted(set(names.tolist()), key=lambda name: (truth[names == name, 0].mean(), name))
    figures = {
        "frames": len(names),
        "parameters": scores(everything),
        "baselines": {name: scores(everything, estimates) for name, estimates in baselines.items()},
        "simulations": {name: scores(names == name) for name in in_order},
        "spins": {},
        "withheld": None if predictions.withheld is None else float(np.average(predictions.withheld, weights=weights)),
        "coverage_curve": coverage_curve(predictions.quantiles, truth, weights) if predictions.calibrated else None,
    }
    spins = [truth[:, index] for index, target in enumerate(targets) if target.name == "spin"]
    if spins and len(set(spins[0].tolist())) > 2:
        edge = (spins[0] == spins[0].min()) | (spins[0] == spins[0].max())
        figures["spins"] = {"edge": scores(edge), "inner": scores(~edge)}
    return figures
