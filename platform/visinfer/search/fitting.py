"""Training one pack through its phases, with scores along the way and checkpoints named by what they hold."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from visinfer.analysis.metrics import search_score
from visinfer.analysis.prediction import Predictor, clip, median
from visinfer.analysis.study import Study
from visinfer.errors import VisinferError
from visinfer.io.arrays import read_document, write_document
from visinfer.io.location import Location
from visinfer.models.chunks import Role
from visinfer.models.families import to_config
from visinfer.models.family import Family, Phase
from visinfer.models.layers import Weights
from visinfer.models.pack import Pack
from visinfer.models.tracks import stack_tracks
from visinfer.runtime.provenance import VERSION, fingerprint, seed_of
from visinfer.search.sharing import Shared

REPORTS = 4
_CHECKPOINT_EVERY_S = 60
_CURVE_POINTS = 50


@dataclass(frozen=True)
class Job:
    """A pack to train. Its checkpoint is named by all that decides the result, so no other settings can find it."""

    study: Study
    family: Family
    coverage: str
    seed: int
    work: Location

    def key(self, *settings: object) -> str:
        study = self.study
        protocol = study.protocol.model_dump(exclude={"history"})
        targets, coverages = (
            [target.model_dump() for target in study.targets],
            study.coverages_of(self.family, self.coverage),
        )
        return fingerprint(VERSION, study.dataset.fingerprint, protocol, targets, coverages, self.seed, *settings)

    @property
    def checkpoint(self) -> Location:
        return self.work / "checkpoints" / f"{self.key(to_config(self.family))}.npz"

    @property
    def result(self) -> Location:
        return self.work / "packs" / self.checkpoint.name

    def adopt(self, packs: list[Pack]) -> None:
        """Take as the result one of these packs, all of this study, if it is what the job would train."""
        for pack in packs:
            if (pack.family, pack.seed, pack.coverages) == (
                self.family,
                self.seed,
                self.study.coverages_of(self.family, self.coverage),
            ):
                write_document(self.result, pack.to_document())

    def pack(self) -> Pack:
        return Pack.from_document(read_document(self.result))


def devices_of(jobs: Iterable[Job]) -> str:
    """What trained them. A pack that was adopted has been trained elsewhere, and does not count."""
    return ", ".join(sorted({read_document(job.result).get("device", "") for job in jobs} - {""}))


def train(job: Job) -> None:
    """Leaves the pack at `job.result`, unless it is there already."""
    if not job.result.exists():
        for _ in Fitting(job, scored=False).reports():
            pass


class Fitting:
    def __init__(self, job: Job, *, scored: bool) -> None:
        self._job, self._scored, self._phases = job, scored, job.family.phases()
        fresh: dict[str, Any] = {"phase": 0, "weights": None, "descent": None, "reports": [], "curve": []}
        self._saved: dict[str, Any] = read_document(job.checkpoint) if job.checkpoint.exists() else fresh
        self._predictor: Predictor | None = None

    def reports(self) -> Iterator[dict[str, Any]]:
        """Up to `REPORTS`, the last one `finished`. After a restart, those already made come again at once."""
        saved = self._saved
        yield from list(saved["reports"])
        if saved["reports"] and saved["reports"][-1]["finished"]:
            return
        from visinfer.training.descent import Descent
        from visinfer.training.feed import Feed

        problem, pack = self._prepare()
        feed = Feed(problem)
        saved["weights"] = saved["weights"] or problem.initial_weights(feed.chunk(0))
        for phase in self._phases[saved["phase"] :]:
            shared = (
                Shared(self._job.work / "shared" / self._job.key(phase.name, phase.shared_by))
                if phase.shared_by
                else None
            )
            if shared and (weights := shared.wait_or_claim()):
                saved["weights"] |= weights
            else:
                descent = Descent(problem, feed, phase, saved["weights"])
                try:
                    yield from self._descend(descent, phase, pack, shared)
                finally:
                    if shared and not descent.finished:
                        shared.release()
                saved["weights"] = descent.weights()
                if shared:
                    own = (*phase.rates, f"{phase.scaler}.")
                    shared.publish({name: w for name, w in saved["weights"].items() if name.startswith(own)})
            saved["phase"], saved["descent"] = saved["phase"] + 1, None

    def _prepare(self) -> tuple[Any, Pack]:
        from visinfer.training.problem import Problem

        study, family = self._job.study, self._job.family
        names, frames = study.coverages_of(family, self._job.coverage), study.dataset.frames
        coverages = [study.dataset.recipe.coverage(name) for name in names]
        anchors = family.anchors(coverages, study.instrument)
        tracks = stack_tracks([family.track(coverage, study.instrument, anchors) for coverage in coverages])
        roles = study.roles_for(family)
        seeds = [seed_of(self._job.seed, member) for member in range(len(roles))]
        seen = tuple(
            tuple(sorted(set(study.simulations[np.isin(own, (Role.TRAIN, Role.VALIDATION))].tolist()))) for own in roles
        )
        data = study.chunks(names), study.labels, roles, frames["run"].to_numpy(), seeds, study.prior
        problem = Problem(family, study.instrument, study.targets, tracks, *data)
        return problem, Pack(family, names, anchors, {}, seen, self._job.seed)

    def _descend(self, descent: Any, phase: Phase, pack: Pack, shared: Shared | None) -> Iterator[dict[str, Any]]:
        saved, last = self._saved, phase is self._phases[-1]
        if saved["descent"]:
            descent.restore(saved["descent"])
        rungs = (
            {math.ceil(phase.epochs * (number + 1) / REPORTS) for number in range(REPORTS)}
            if last and self._scored
            else set()
        )
        due = time.monotonic() + _CHECKPOINT_EVERY_S
        while not descent.finished:
            losses = descent.run_epoch()
            if shared:
                shared.renew()
            if descent.epoch % math.ceil(phase.epochs / _CURVE_POINTS) == 0:
                prefix = "" if last else f"{phase.name}_"
                saved["curve"].append([descent.epoch, {prefix + name: loss for name, loss in losses.items()}])
            report = None
            if descent.epoch in rungs or (last and descent.finished):
                report = self._report(descent, pack)
            if (report and self._scored) or time.monotonic() > due:
                saved["descent"] = None if last and descent.finished else descent.snapshot()
                write_document(self._job.checkpoint, saved)
                due = time.monotonic() + _CHECKPOINT_EVERY_S
            if report:
                yield report

    def _report(self, descent: Any, pack: Pack) -> dict[str, Any]:
        pack = replace(pack, weights=_served(descent.weights()))
        scores = self._score(pack) if self._scored else {}
        if descent.finished:
            write_document(self._job.result, pack.to_document() | {"device": descent.device})
        report = {"epoch": descent.epoch, "finished": descent.finished, "scores": scores, "curve": self._saved["curve"]}
        report["device"] = descent.device
        self._saved["curve"] = []
        self._saved["reports"].append(report)
        return report

    def _score(self, pack: Pack) -> dict[str, float]:
        study = self._job.study
        samples, allowed = study.held_out(study.scored_on, pack.family.frames, search=True)
        self._predictor = self._predictor or Predictor(pack, samples, study.instrument, allowed)
        if study.protocol.split == "simulation":
            pack.require_unseen(study.simulations[samples.frames], allowed)
        members = self._predictor.members(pack, study.targets, np.array([0.5]))
        quantiles = np.sum(members, axis=0, where=allowed[..., None, None]) / allowed.sum(axis=0)[:, None, None]
        quantiles = clip(quantiles, study.targets) if pack.family.bounded else quantiles
        truth, weights = study.labels[samples.frames], study.prior.weights(samples.frames)
        scores = search_score(median(quantiles), truth, study.targets, weights)
        if not math.isfinite(scores["score"]):
            raise VisinferError(f"training diverged: the score is {scores['score']}; lower the learning rate")
        return scores


def _served(weights: Weights) -> Weights:
    """Without the parts that only pretraining uses."""
    return {name: weight for name, weight in weights.items() if not name.startswith(("decoder.", "language."))}
