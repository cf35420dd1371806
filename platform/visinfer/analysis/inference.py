"""Estimates for observations."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from visinfer.analysis.admission import Admitted, admit
from visinfer.analysis.calibration import MIN_SIMULATIONS
from visinfer.analysis.model import Model
from visinfer.analysis.parameters import Parameter, parameters_of
from visinfer.analysis.posterior import Posterior
from visinfer.analysis.prediction import LEVELS
from visinfer.analysis.scores import uninformed_note
from visinfer.analysis.verdict import WITHHOLD_BELOW, Nearest
from visinfer.errors import VisinferError
from visinfer.simulation.visibilities import join
from visinfer.tables.samples import Samples
from visinfer.vlbi.groups import station_groups
from visinfer.vlbi.observation import Observation
from visinfer.vlbi.rows import RowCounts

CONSISTENT, OUTSIDE, UNTESTED = "consistent with the library", "outside the library", "not tested"
# Tracks repeat by whole days, so an epoch can miss its place by half a day.
_EPOCH_TOLERANCE_H = 13.0


@dataclass(frozen=True)
class Estimate:
    """For one observation, or one series of epochs. `parameters` is None where the estimate is withheld.

    `rows` says what became of each input's. `admitted` holds the visibilities as the `model` was given them.
    """

    file: str
    verdict: str
    p_value: float | None
    worst_fit: str | None
    parameters: dict[str, Parameter] | None
    coverage: str
    rows_used: int
    rows: list[RowCounts]
    mock: bool
    inputs: list[dict[str, str]]
    posterior: Posterior = field(repr=False, metadata={"json": False})
    admitted: Samples = field(repr=False, metadata={"json": False})
    model: Model = field(repr=False, metadata={"json": False})

    @cached_property
    def station_shifts(self) -> dict[str, dict[str, float]] | None:
        """By station and target, how far the median moves without that station, in the target's model units."""
        if self.parameters is None:
            return None
        coverage, names = self.admitted.coverage, [target.name for target in self.model.targets]
        groups = station_groups(coverage)
        visibilities = join([self.admitted.without(rows).visibilities for rows in groups.values()])
        windows = np.arange(len(visibilities.present)).reshape(len(groups), -1)
        lacking = self.model.posterior(Samples(coverage, visibilities, windows, windows[:, 0]))
        shifts = (lacking.median() - self.posterior.median()).tolist()
        return {code: dict(zip(names, own, strict=True)) for code, own in zip(groups, shifts, strict=True)}

    def nearest_frames(self, count: int) -> Nearest:
        reference = self.model.references[self.model.key(self.admitted.coverage)]
        return reference.nearest_frames(self.admitted, self.model.simulator, count)


def caveats(model: Model) -> list[str]:
    """What must be said wherever the model answers."""
    notes = [note] if (note := why_no_interval(model)) else []
    return notes + [uninformed_note(name, model.metadata.scores[f"r2_{name}"]) for name in model.uninformed]


def why_no_interval(model: Model) -> str | None:
    if model.calibrations:
        return None
    if cause := model.metadata.no_interval:
        return f"No intervals: {cause}. Sweep again."
    if model.protocol.split != "simulation":
        return f"No intervals: the {model.protocol.split} split leaves no simulation out to calibrate them on."
    return (
        f"No intervals: calibration needs {MIN_SIMULATIONS} simulations, and the model has {len(model.frame_hashes)}."
    )


def estimate(model: Model, observations: Sequence[Observation], *, allow_uncalibrated: bool = False) -> list[Estimate]:
    """One estimate for each observation or, from a sequential model, one for the whole series."""
    window = model.family.frames
    if window > 1:
        observations = _as_epochs(model, observations)
    admitted = [admit(model, each, allow_uncalibrated=allow_uncalibrated) for each in observations]
    groups = defaultdict(list)
    for number, each in enumerate(admitted):
        groups[each.coverage.fingerprint].append(number)
    if window > 1 and len(groups) > 1:
        raise VisinferError("the epochs of a series must share one coverage")
    found: dict[int, Estimate] = {}
    for numbers in groups.values():
        estimates = _estimate_together(model, [observations[n] for n in numbers], [admitted[n] for n in numbers])
        found |= dict(zip(numbers[::window], estimates, strict=True))
    return [found[number] for number in sorted(found)]


def _estimate_together(model: Model, observations: list[Observation], admitted: list[Admitted]) -> list[Estimate]:
    coverage, window, rows = admitted[0].coverage, model.family.frames, np.arange(len(admitted))
    epochs = Samples(coverage, join([each.visibilities for each in admitted]), rows[:, None], rows)
    samples = Samples(coverage, epochs.visibilities, rows.reshape(-1, window), rows[::window])
    posteriors = model.posterior(samples, levels=LEVELS)
    reference = model.references.get(model.key(coverage))
    p_values, parts = reference.p_values(epochs, model.simulator) if reference else (None, None)
    estimates = []
    for number, own in enumerate(samples.windows):
        posterior, verdict, p_value, part = posteriors[number], UNTESTED, None, None
        if p_values is not None and parts is not None:
            # Epochs of a series are nearly one snapshot, so the series is as unusual as its median epoch.
            middle = own[np.argsort(p_values[own])[(window - 1) // 2]]
            p_value, part = float(p_values[middle]), str(parts[middle])
            verdict = OUTSIDE if p_value < WITHHOLD_BELOW else CONSISTENT
        parameters = parameters_of(posterior, model)
        visibilities = samples.visibilities.select(own)
        estimates.append(
            Estimate(
                file=observations[own[0]].label,
                verdict=verdict,
                p_value=p_value,
                worst_fit=part,
                parameters=None if verdict == OUTSIDE else parameters,
                coverage=coverage.name,
                rows_used=int(visibilities.present[:, 0].sum()),
                rows=[admitted[n].counts for n in own],
                mock=any(observations[n].mock_noise for n in own),
                inputs=[{"file": observations[n].label, "sha256": observations[n].sha256} for n in own],
                posterior=posterior,
                model=model,
                admitted=Samples(coverage, visibilities, np.arange(window)[None], np.zeros(1, int)),
            )
        )
    return estimates


def _as_epochs(model: Model, observations: Sequence[Observation]) -> list[Observation]:
    window, cadence_h = model.family.frames, model.metadata.cadence_h
    if cadence_h is None:
        raise VisinferError("the model's library has no single cadence in hours, so no series of epochs can match it")
    if len(observations) != window:
        raise VisinferError(f"the model needs {window} epochs, {cadence_h:.0f} hours apart; got {len(observations)}")
    epochs = sorted(observations, key=lambda each: each.coverage.start_h)
    times_h = np.array([each.coverage.start_h for each in epochs])
    tolerance_h = min(max(_EPOCH_TOLERANCE_H, 0.1 * cadence_h), cadence_h / 2)
    if np.abs(times_h - times_h[0] - cadence_h * np.arange(window)).max() > tolerance_h:
        gaps = ", ".join(f"{gap:.0f}" for gap in np.diff(times_h))
        raise VisinferError(
            f"the model needs epochs {cadence_h:.0f} hours apart, its library's cadence; got gaps of {gaps} hours"
        )
    return epochs
