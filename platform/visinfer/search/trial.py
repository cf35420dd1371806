"""One Tune trial, and the record of its result."""

import math
from dataclasses import dataclass, field
from typing import Any

import psutil
import ray
from ray import tune

from visinfer.analysis.study import Study
from visinfer.cluster.devices import claim
from visinfer.cluster.slots import Slot
from visinfer.errors import NodeError, VisinferError
from visinfer.io.location import Location
from visinfer.models.families import from_config, to_config
from visinfer.search.fitting import Fitting, Job


@dataclass
class TrialRecord:
    """`status` is running, finished, stopped (by ASHA) or failed. `params` are Optuna's."""

    number: int
    config: dict[str, Any]
    params: dict[str, Any]
    status: str = "running"
    scores: dict[str, float] = field(default_factory=dict)
    error: str | None = None

    @property
    def settings(self) -> dict[str, Any]:
        """The configuration with the family's defaults, unless it is the configuration itself that is at fault."""
        try:
            return to_config(from_config(self.config))
        except VisinferError:
            return self.config

    @property
    def score(self) -> float:
        return self.scores.get("score", math.inf)


def ranked(records: list[TrialRecord]) -> list[TrialRecord]:
    """Best first. A trial that was stopped early ranks below every finished one."""
    return sorted(
        (each for each in records if each.status in ("finished", "stopped")),
        key=lambda each: (each.status != "finished", each.score),
    )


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


class Trial(tune.Trainable):
    """A step is one report. The class API has no `SystemExit` at the last one, and reuses its process."""

    def setup(
        self, config: dict[str, Any], study: Study, seed: int, work: Location, slot: Slot, too_large: set[int]
    ) -> None:
        self._study, self._seed, self._work, self._slot, self._too_large = study, seed, work, slot, too_large
        self._claimed = False
        self.reset_config(config)

    def reset_config(self, config: dict[str, Any]) -> bool:
        self._reports = enumerate(self._run(config["number"], config["config"]), 1)
        return True

    def _run(self, number: int, config: dict[str, Any]) -> Any:
        if not self._claimed:
            claim(self._slot)
            self._claimed = True
        if number in self._too_large:
            raise VisinferError("ran out of memory; use a smaller network, batch_size or --chunk-mb")
        job = Job(self._study, from_config(config), self._study.scored_on, self._seed, self._work)
        yield from Fitting(job, scored=True).reports()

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
        report = report | {"worker": _worker()}
        return {"score": report["scores"]["score"], "rung": rung, "done": report["finished"], "report": [report]}
