"""The search: Ray Tune with Optuna and ASHA.

Each proposal is journalled. A resumed search proposes the same trials again, and they replay their reports from their
checkpoints, which rebuilds Optuna's study and ASHA's rungs; `Tuner.restore` loses the rungs and repeats trials.
"""

import json
import uuid
from typing import Any

import optuna
from ray import tune
from ray.exceptions import OutOfMemoryError
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler
from ray.tune.search.optuna import OptunaSearch

from visinfer.analysis.study import Study
from visinfer.cluster import internals
from visinfer.cluster.pool import RESTARTS
from visinfer.cluster.slots import Slot
from visinfer.errors import VisinferError
from visinfer.io.location import Location
from visinfer.runtime.interruption import exiting
from visinfer.runtime.progress import progress
from visinfer.search.fitting import REPORTS
from visinfer.search.recorder import Listener, Recorder
from visinfer.search.space import Space
from visinfer.search.trial import Trial, TrialRecord, ranked

_RANDOM_TRIALS = 6


class _Searcher(OptunaSearch):
    def __init__(self, space: Space, journal: Location, seed: int) -> None:
        earlier = [json.loads((journal / name).read()) for name in sorted(journal.files()) if name.endswith(".json")]
        # Every family gets a trial. A fresh seed keeps a resumed search from repeating its random proposals.
        families = [{"family": name} for name in space.families if len(space.families) > 1]
        sampler = optuna.samplers.TPESampler(
            seed=seed + len(earlier), n_startup_trials=_RANDOM_TRIALS, constant_liar=True
        )
        points = earlier + families[len(earlier) :]
        super().__init__(lambda trial: {"config": space.suggest(trial)}, "score", "min", points, sampler)
        self._journal, self._count = journal, 0

    def suggest(self, trial_id: str) -> dict[str, Any]:
        params = super().suggest(trial_id)
        config, number = params.pop("config"), self._count
        (self._journal / f"{number:06d}.json").write(json.dumps(params).encode())
        self._count += 1
        return {"number": number, "config": config, "params": params}

    def save(self, checkpoint_path: str) -> None:
        raise NotImplementedError  # Tune's way to say that a searcher keeps no snapshot


class _AshaByFamily(FIFOScheduler):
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


def search(
    study: Study,
    space: Space,
    slot: Slot,
    work: Location,
    seed: int,
    listener: Listener = lambda *_: None,
    title: str = "Trials",
) -> list[TrialRecord]:
    """Runs `space.trials` trials, counting those already journalled in `work`."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    too_large: set[int] = set()

    def resources(config: dict[str, Any]) -> Any:
        """Tune reuses a process only for an equal request, so a change retires it. For one bundle, these are alike."""
        generation = config["number"] // (slot.trainings_per_process * slot.count)
        return tune.PlacementGroupFactory([slot.bundle], ("PACK", "STRICT_PACK")[generation % 2])

    def run(trials: int, at_once: int) -> None:
        trainable = tune.with_parameters(Trial, study=study, seed=seed, work=work, slot=slot, too_large=too_large)
        scheduler = _AshaByFamily(space)
        tuner = tune.Tuner(
            tune.with_resources(trainable, resources),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(space, work / "journal", seed),
                scheduler=scheduler,
                num_samples=trials,
                max_concurrent_trials=at_once,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name=uuid.uuid4().hex[:8],
                storage_path=(work / "tune").path,
                storage_filesystem=work.filesystem,
                failure_config=tune.FailureConfig(max_failures=RESTARTS),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                callbacks=[recorder],
                verbose=0,
            ),
        )
        try:
            with internals.keeping_starting_workers():
                tuner.fit()
        except KeyboardInterrupt:
            if scheduler.controller and not exiting():  # in a notebook's session, the trials would keep their GPUs
                internals.stop_tuning(scheduler.controller)
            raise

    # Tune gives up when Ray kills a worker for the node's memory. The trials then under way are replayed one at a
    # time, and one that is killed when alone has failed.
    with progress(title, space.trials) as advance:
        recorder, rounds = Recorder(listener, advance, slot), [(space.trials, slot.count)]
        while rounds:
            try:
                run(*rounds[-1])
                rounds.pop()
            except RuntimeError as error:
                suspects = {number for number, record in recorder.records.items() if record.status == "running"}
                if not isinstance(error.__cause__, OutOfMemoryError) or suspects <= too_large:
                    raise
                if len(suspects) == 1 or len(rounds) > 1:
                    too_large.add(recorder.latest if len(rounds) > 1 else suspects.pop())
                else:
                    rounds.append((max(recorder.records) + 1, 1))
    records = [recorder.records[number] for number in sorted(recorder.records)]
    if not ranked(records):
        causes = [record.error for record in records]
        raise VisinferError(f"all {len(records)} trials failed: {max(causes, key=causes.count)}")
    return records
