"""The paper's tables and figure data, from one library's trained runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from visinfer.analysis.assembly import assemble
from visinfer.analysis.inference import estimate
from visinfer.analysis.model import Model
from visinfer.analysis.prediction import median
from visinfer.analysis.scores import search_score
from visinfer.diagnostics.attribution import importances, masked_errors
from visinfer.diagnostics.held_out import HeldOut
from visinfer.paper.published import R2_PERCENT, m87_estimate
from visinfer.paper.trainings import Training
from visinfer.training.job import Job
from visinfer.vlbi.groups import baseline_groups
from visinfer.vlbi.observation import Observation

_TARGETS = ("spin", "r_high")


@dataclass
class Reproduced:
    name: str
    jobs: dict[Training, Job]
    _models: dict[Training, Model] = field(default_factory=dict)

    @property
    def state(self) -> str:
        frames = next(iter(self.jobs.values())).setup.dataset.frames
        states = set(frames["state"].dropna()) if "state" in frames else set()
        return states.pop() if len(states) == 1 else ""

    def runs(self, **wanted: object) -> list[Training]:
        return [run for run in self.jobs if all(getattr(run, key) == value for key, value in wanted.items())]

    @property
    def main(self) -> str:
        return next(iter(self.jobs)).coverage

    def model(self, run: Training) -> Model:
        if run not in self._models:
            self._models[run] = assemble(self.jobs[run].setup, [self.jobs[run].pack()])
        return self._models[run]

    def held_out(self, run: Training, window: int | None = None) -> HeldOut:
        return HeldOut.of(self.model(run), self.jobs[run].setup.dataset, run.coverage, window)

    def r2_percent(self, held_out: HeldOut) -> np.ndarray:
        """(splits, targets). The folds of the simulation split together give one figure."""
        model = held_out.model
        parts = (
            [held_out]
            if held_out.split == "simulation"
            else [_one_member(held_out, m) for m in range(len(model.packs[0]))]
        )
        scores = [search_score(median(part.quantiles()), part.truth, model.targets, part.weights) for part in parts]
        return 100 * np.array([[score[f"r2_{name}"] for name in _TARGETS] for score in scores])

    def score_rows(self, families: Sequence[str], window: int) -> Iterator[dict[str, Any]]:
        """Tables 3 and 4: the paper's protocol first, then the harder tests."""
        runs = [run for family in families for run in self.runs(family=family, coverage=self.main, window=window)]
        for run in sorted(runs, key=lambda run: (families.index(run.family), run.split == "simulation")):
            held_out = self.held_out(run)
            tests = {run.noise: held_out}
            if run.noise == "thermal" and run.split != "simulation":
                tests["thermal and station phases"] = held_out.with_station_phases()
            for tested, each in tests.items():
                r2 = self.r2_percent(each)
                published = R2_PERCENT.get((run.family, self.state, tested)) if run.split != "simulation" else None
                row: dict[str, Any] = {
                    "library": self.name,
                    "model": run.family,
                    "split": run.split,
                    "tested_with": tested,
                }
                row["simulations"] = len(held_out.model.frame_hashes)
                for index, name in enumerate(_TARGETS):
                    row[f"{name}_r2_percent"] = r2[:, index].mean()
                    row[f"{name}_std"] = r2[:, index].std(ddof=1) if len(r2) > 1 else None
                    row[f"{name}_published"] = published and published[index]
                yield row

    def estimate_rows(self, observations: dict[str, Observation]) -> Iterator[dict[str, Any]]:
        """Table 5: the static pipeline's mean over its splits, and the default model."""
        for coverage, observation in observations.items():
            for run in self.runs(family="static", split="random", coverage=coverage) + self.runs(
                family="mlp", coverage=coverage
            ):
                model, paper = self.model(run), run.family == "static"
                models = (
                    [replace(model, packs=[model.packs[0].member(m)]) for m in range(len(model.packs[0]))]
                    if paper
                    else [model]
                )
                found = [estimate(each, [observation], allow_uncalibrated=True)[0] for each in models]
                published = m87_estimate(observation.coverage.mjd, observation.coverage.frequency_hz, run.noise)
                row: dict[str, Any] = {"library": self.name, "file": coverage, "model": run.family, "noise": run.noise}
                for index, name in enumerate(_TARGETS):
                    values = [each.parameters[name] for each in found if each.parameters]
                    medians = [value.median for value in values]
                    row[name] = np.mean(medians) if medians else None
                    row[f"{name}_std"] = np.std(medians, ddof=1) if len(medians) > 1 else None
                    row |= {f"{name}_{end}": getattr(values[0], end) if values else None for end in ("lower", "upper")}
                    row[f"{name}_published"] = published[index] if paper and self.state == "SANE" else None
                yield row | {"verdict": found[0].verdict}

    def spin_scatter(self, run: Training) -> tuple[np.ndarray, np.ndarray]:
        first = _one_member(self.held_out(run), 0)
        return first.truth[:, 0], median(first.quantiles())[:, 0]

    def r2_by_window(self) -> dict[int, np.ndarray]:
        """Figure 8: spin's R² in each split, on the same frames for every window."""
        runs = sorted(self.runs(family="sequential", split="time", noise="none"))
        return {run.window: self.r2_percent(self.held_out(run, runs[-1].window))[:, 0] for run in runs}

    def attribution(self) -> dict[str, Any]:
        held_out = self.held_out(Training("static", "random", "none", self.main))
        coverage = held_out.samples.coverage
        rows = baseline_groups(coverage)
        return importances(held_out, rows, masked_errors(held_out, rows, keep=False)) | {
            "coverage": coverage,
            "rows": rows,
        }


def _one_member(held_out: HeldOut, member: int) -> HeldOut:
    chosen, model = np.flatnonzero(held_out.allowed[0][member]), held_out.model
    return replace(
        held_out,
        model=replace(model, packs=[model.packs[0].member(member)]),
        samples=held_out.samples.subset(chosen),
        allowed=[np.ones((1, len(chosen)), bool)],
        simulations=held_out.simulations[chosen],
    )
