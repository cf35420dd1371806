"""How much each group of rows matters: the rise in mean squared error without it (§5.1, Appendix B)."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from visinfer.analysis.prediction import median
from visinfer.diagnostics.held_out import HeldOut
from visinfer.diagnostics.metrics import jackknife
from visinfer.simulation.effects.flagging import FlagRows
from visinfer.simulation.effects.thermal import AddThermalNoise
from visinfer.tables.samples import Samples, draw_samples
from visinfer.vlbi.coverage import Coverage
from visinfer.vlbi.groups import baseline_groups, station_groups

Grouping = Literal["baseline", "station"]


def groups_of(coverage: Coverage, by: Grouping) -> dict[str, np.ndarray]:
    return baseline_groups(coverage) if by == "baseline" else station_groups(coverage)


def squared_errors(held_out: HeldOut, samples: Samples | None = None) -> np.ndarray:
    return (median(held_out.quantiles(samples, np.array([0.5]))) - held_out.truth) ** 2


def equalised(held_out: HeldOut) -> HeldOut:
    """The same frames with thermal noise that gives every row the median row's signal-to-noise ratio (§5.1.2)."""
    setup, samples = held_out.setup, held_out.samples
    wanted = np.isin(np.arange(len(setup.simulations)), samples.frames)
    chunks, frames, window = setup.chunks([setup.scored_on]), setup.dataset.frames, samples.windows.shape[1]
    clean = draw_samples(chunks, frames, wanted, samples.coverage, setup.simulator.noiseless)
    amplitude = np.sqrt(clean.visibilities.values.power()[:, 0].mean(axis=0))
    factor = amplitude / np.median(amplitude / samples.coverage.sigma_jy) / samples.coverage.sigma_jy
    sigmas = {name: getattr(samples.coverage, name) * factor for name in ("sigma_jy", "sigma_cross_jy")}
    simulator = setup.simulator if setup.simulator.effects else setup.simulator.only(AddThermalNoise())
    noisy = draw_samples(chunks, frames, wanted, replace(samples.coverage, **sigmas), simulator, window=window)
    return replace(held_out, samples=replace(noisy, coverage=samples.coverage))


def masked_errors(held_out: HeldOut, groups: dict[str, np.ndarray], *, keep: bool) -> dict[str, np.ndarray]:
    """With each group masked or, with `keep`, with all the others masked.

    Only flagging teaches a model about missing rows. To any other, a gap is a shock that would make even
    constant rows look important, so its rows are set to their mean.
    """
    mask = held_out.samples.without if held_out.model.simulator.has(FlagRows) else held_out.samples.flattened
    return {name: squared_errors(held_out, mask(~rows if keep else rows)) for name, rows in groups.items()}


def importances(held_out: HeldOut, groups: dict[str, np.ndarray], errors: dict[str, np.ndarray]) -> dict[str, Any]:
    """δMSE by group and target, in model units squared, with errors from the scatter between simulations."""
    base, targets = squared_errors(held_out), held_out.model.targets
    usable = held_out.model.simulator.usable(held_out.samples.coverage)
    weights, found = held_out.weights, []

    def mean(values: np.ndarray, chosen: np.ndarray) -> float:
        return float(np.average(values[chosen], weights=weights[chosen]))

    for number, (name, rows) in enumerate(groups.items(), 1):
        group: dict[str, Any] = {
            "number": number,
            "name": name,
            "rows": int(rows.sum()),
            "rows_used": int(usable[rows].sum()),
        }
        for key in ("delta_mse", "error"):
            group[key] = {}
        for target, rise in zip(targets, (errors[name] - base).T, strict=True):
            statistic = jackknife(partial(mean, rise), held_out.simulations)
            group["delta_mse"][target.name], group["error"][target.name] = statistic
        found.append(group)
    mse = np.average(base, axis=0, weights=weights).tolist()
    return {"mse": {target.name: own for target, own in zip(targets, mse, strict=True)}, "groups": found}
