"""Which trial comes next, and which goes on: Optuna and ASHA.

Each proposal is journalled. A resumed search proposes the same trials again, and they replay their reports from their
checkpoints, which rebuilds Optuna's study and ASHA's rungs; `Tuner.restore` loses the rungs and repeats trials.
"""

import json
from contextlib import suppress
from typing import Any

import optuna
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler
from ray.tune.search.optuna import OptunaSearch

from visinfer.analysis.lineage import Space
from visinfer.errors import VisinferError
from visinfer.io.location import Location
from visinfer.search.trial import Trials
from visinfer.training.fitting import REPORTS

_RANDOM_TRIALS = 6


class Searcher(OptunaSearch):
    """Proposes `count` trials. One is held back while another trains the first phase that they share.

    Optuna knows a trial by its number, since Tune's id for it is made only when it is let go.
    """

    def __init__(self, trials: Trials, count: int) -> None:
        journal, space = trials.work / "journal", trials.space
        earlier = [json.loads((journal / name).read()) for name in sorted(journal.files()) if name.endswith(".json")]
        # Every family gets a trial. A fresh seed keeps a resumed search from repeating its random proposals.
        families = [{"family": name} for name in space.families if len(space.families) > 1]
        sampler = optuna.samplers.TPESampler(
            seed=trials.seed + len(earlier), n_startup_trials=_RANDOM_TRIALS, constant_liar=True
        )
        points = earlier + families[len(earlier) :]
        super().__init__(lambda trial: {"config": space.suggest(trial)}, "score", "min", points, sampler)
        self._trials, self._journal, self._count = trials, journal, count
        self._shared: list[Location | None] = []
        self._held: list[dict[str, Any]] = []
        self._running: dict[str, int] = {}

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        while not (free := [each for each in self._held if not self._must_wait(each["number"])]):
            if len(self._shared) == self._count or len(self._held) >= self._trials.slot.count:
                return None
            self._held.append(self._propose())
        self._held.remove(free[0])
        self._running[trial_id] = free[0]["number"]
        return free[0]

    def _propose(self) -> dict[str, Any]:
        number, shared = len(self._shared), None
        params = super().suggest(str(number))
        config = params.pop("config")
        (self._journal / f"{number:06d}.json").write(json.dumps(params).encode())
        with suppress(VisinferError):  # the trial will report it
            shared = self._trials.job(config).shared
        self._shared.append(shared)
        return {"number": number, "config": config, "params": params}

    def _must_wait(self, number: int) -> bool:
        shared, under_way = self._shared[number], [self._shared[other] for other in self._running.values()]
        return shared is not None and shared in under_way and not shared.exists()

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        if trial_id in self._running:
            super().on_trial_result(str(self._running[trial_id]), result)

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        if trial_id in self._running:
            super().on_trial_complete(str(self._running.pop(trial_id)), result, error)

    def save(self, checkpoint_path: str) -> None:
        raise NotImplementedError  # Tune's way to say that a searcher keeps no snapshot


class AshaByFamily(FIFOScheduler):
    """Families learn at different speeds, so a trial competes only with its own."""

    def __init__(self, space: Space) -> None:
        super().__init__()
        self.controller: Any = None
        options = {"time_attr": "rung", "metric": "score", "mode": "min", "max_t": REPORTS, "stop_last_trials": False}
        self._schedulers = {
            name: ASHAScheduler(grace_period=2, reduction_factor=2, **options) for name in space.families
        }

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"controller": None}

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        self.controller = tune_controller
        self._schedulers[trial.config["config"]["family"]].on_trial_add(tune_controller, trial)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        return str(self._schedulers[trial.config["config"]["family"]].on_trial_result(tune_controller, trial, result))
