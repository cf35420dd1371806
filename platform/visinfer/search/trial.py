"""One Tune trial."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import psutil
import ray
from ray import tune

from visinfer.analysis.lineage import Space
from visinfer.analysis.scores import SearchScorer
from visinfer.cluster.devices import claim
from visinfer.cluster.slots import Slot
from visinfer.errors import NodeError, VisinferError
from visinfer.io.location import Location
from visinfer.tables.setup import Setup
from visinfer.training.fitting import Fitting, Report
from visinfer.training.job import Job


def _first_line(error: BaseException) -> str:
    text = next(iter(str(error).strip().splitlines()), "")
    return text if isinstance(error, VisinferError) else f"{type(error).__name__}: {text[:300]}"


def _worker() -> dict[str, Any]:
    context, process = ray.get_runtime_context(), psutil.Process()
    where = {
        "node": context.get_node_id()[-8:],
        "gpus": ",".join(context.get_accelerator_ids()["GPU"]),
        "pid": process.pid,
    }
    return where | {"memory_mb": process.memory_info().rss // 2**20}


@dataclass(frozen=True)
class Trials:
    """What the trials of a search have in common. Those `too_large` have run out of memory when alone."""

    setup: Setup
    space: Space
    seed: int
    work: Location
    slot: Slot
    too_large: set[int] = field(default_factory=set)

    def job(self, config: dict[str, Any]) -> Job:
        return Job(self.setup, self.space.family(config), self.setup.scored_on, self.seed, self.work)


class Trial(tune.Trainable):
    """A step is one report. The class API has no `SystemExit` at the last one, and reuses its process."""

    def setup(self, config: dict[str, Any], trials: Trials) -> None:
        self._trials, self._claimed = trials, False
        self.reset_config(config)

    def reset_config(self, config: dict[str, Any]) -> bool:
        self._reports = enumerate(self._run(config["number"], config["config"]), 1)
        return True

    def _run(self, number: int, config: dict[str, Any]) -> Iterator[Report]:
        if not self._claimed:
            claim(self._trials.slot)
            self._claimed = True
        if number in self._trials.too_large:
            raise VisinferError("ran out of memory; use a smaller network, batch_size or --chunk-mb")
        job = self._trials.job(config)
        yield from Fitting(job, SearchScorer(job.setup)).reports()

    def step(self) -> dict[str, Any]:
        # A fault in the trial itself would only recur, so it ends the trial. One in the storage may pass, so Tune
        # starts the trial again from its checkpoint, as it does when a worker dies.
        try:
            rung, report = next(self._reports)
        except OSError:
            raise
        except Exception as error:
            failure = {"failure": _first_line(error), "node_at_fault": isinstance(error, NodeError)}
            return {"score": math.nan, "rung": 0, "done": True} | failure
        # Tune flattens a dictionary, and leaves a list alone.
        whole = [vars(replace(report, worker=_worker()))]
        return {"score": report.scores["score"], "rung": rung, "done": report.finished, "report": whole}
