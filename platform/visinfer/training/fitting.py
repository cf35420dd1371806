"""Training one pack through its phases, with scores along the way, and checkpoints."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from visinfer.io.arrays import read_document, write_document
from visinfer.models.families import from_config
from visinfer.models.family import Phase
from visinfer.models.invariants import Anchors
from visinfer.models.layers import Weights
from visinfer.models.pack import Pack
from visinfer.tables.chunks import Role
from visinfer.training.job import Job

REPORTS = 4
_CHECKPOINT_EVERY_S = 60
_CURVE_POINTS = 50
# Training epochs, each with its losses by name.
Curve = list[tuple[int, dict[str, float]]]
Scorer = Callable[[Pack], dict[str, float]]


@dataclass(frozen=True)
class Report:
    """After `epoch` training epochs of the last phase. `curve` runs from the report before.

    `worker` says where a trial ran.
    """

    epoch: int
    finished: bool
    scores: dict[str, float]
    curve: Curve
    device: str
    worker: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        return replace(cls(**values), curve=[(epoch, losses) for epoch, losses in values["curve"]])


@dataclass
class _Checkpoint:
    """`weights` are those before the `phase` under way, and `descent` is its snapshot."""

    phase: int = 0
    weights: Weights = field(default_factory=dict)
    descent: dict[str, Any] | None = None
    reports: list[dict[str, Any]] = field(default_factory=list)
    curve: Curve = field(default_factory=list)


def train(job: Job) -> None:
    """Leaves the pack at `job.result`, unless it is there already."""
    if not job.result.exists():
        for _ in Fitting(job).reports():
            pass


class Fitting:
    """With a `scorer`, it reports `REPORTS` times, and otherwise at the end."""

    def __init__(self, job: Job, scorer: Scorer | None = None) -> None:
        self._job, self._scorer, self._phases = job, scorer, job.family.phases()
        self._saved = _Checkpoint(**read_document(job.checkpoint)) if job.checkpoint.exists() else _Checkpoint()
        self._probe_inputs: np.ndarray | None = None

    def reports(self) -> Iterator[Report]:
        """The last one is `finished`. After a restart, those already made come again at once."""
        job, saved = self._job, self._saved
        yield from [Report.from_json(report) for report in saved.reports]
        if saved.reports and saved.reports[-1]["finished"]:
            return
        # These import the backend, which a replay does not need.
        from visinfer.training.descent import Descent
        from visinfer.training.feed import Feed
        from visinfer.training.problem import Problem

        anchors = job.anchors()
        problem = Problem.of(job, anchors, job.setup.chunks(job.coverages))
        feed = Feed(problem)
        saved.weights = saved.weights or problem.initial_weights(feed.chunk(0))
        pack = self._empty_pack(problem, feed, anchors)
        for phase in self._phases[saved.phase :]:
            shared = job.shared if phase is self._phases[0] else None
            if shared and shared.exists():
                saved.weights |= read_document(shared)
            else:
                descent = Descent(problem, feed, phase, saved.weights)
                yield from self._descend(descent, phase, pack)
                saved.weights = descent.weights()
                if shared:
                    own = (*phase.rates, f"{phase.scaler}.")
                    write_document(shared, {name: each for name, each in saved.weights.items() if name.startswith(own)})
            saved.phase, saved.descent = saved.phase + 1, None

    def _empty_pack(self, problem: Any, feed: Any, anchors: Anchors) -> Pack:
        job, family = self._job, self._job.family
        if family.definition:
            example = problem.example(self._phases[-1], feed.chunk(0), self._saved.weights)
            family = from_config(family.config, stored := family.stored_definition(example.inputs))
            if stored and not stored.architecture:
                self._probe_inputs = example.inputs
        learned = np.isin(problem.roles, (Role.TRAIN, Role.VALIDATION))
        seen = tuple(tuple(sorted(set(job.setup.simulations[own].tolist()))) for own in learned)
        return Pack(family, job.coverages, anchors, {}, seen, job.seed)

    def _descend(self, descent: Any, phase: Phase, pack: Pack) -> Iterator[Report]:
        saved, is_last = self._saved, phase is self._phases[-1]
        if saved.descent:
            descent.restore(saved.descent)
        rungs = {math.ceil(phase.epochs * (number + 1) / REPORTS) for number in range(REPORTS) if self._scorer}
        due = time.monotonic() + _CHECKPOINT_EVERY_S
        while not descent.finished:
            losses = descent.run_epoch()
            if descent.epoch % math.ceil(phase.epochs / _CURVE_POINTS) == 0:
                prefix = "" if is_last else f"{phase.name}_"
                saved.curve.append((descent.epoch, {prefix + name: loss for name, loss in losses.items()}))
            report = self._report(descent, pack) if is_last and (descent.epoch in rungs or descent.finished) else None
            if (report and self._scorer) or time.monotonic() > due:
                saved.descent = None if is_last and descent.finished else descent.snapshot()
                write_document(self._job.checkpoint, vars(saved))
                due = time.monotonic() + _CHECKPOINT_EVERY_S
            if report:
                yield report

    def _report(self, descent: Any, pack: Pack) -> Report:
        pack = replace(pack, weights=_served(descent.weights()))
        scores = self._scorer(pack) if self._scorer else {}
        if descent.finished:
            if self._probe_inputs is not None:
                pack = pack.with_probe(self._probe_inputs, self._job.setup.targets)
            write_document(self._job.result, pack.to_document() | {"device": descent.device})
        report = Report(descent.epoch, descent.finished, scores, self._saved.curve, descent.device)
        self._saved.curve = []
        self._saved.reports.append(vars(report))
        return report


def _served(weights: Weights) -> Weights:
    """Without the parts that only pretraining uses."""
    return {name: weight for name, weight in weights.items() if not name.startswith(("decoder.", "language."))}
