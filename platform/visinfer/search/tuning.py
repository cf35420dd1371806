"""The search, on Ray Tune."""

import uuid
from functools import partial
from typing import Any

import optuna
from ray import tune
from ray.exceptions import OutOfMemoryError

from visinfer.analysis.lineage import Space, TrialRecord
from visinfer.cluster import internals
from visinfer.cluster.launcher import Launcher
from visinfer.cluster.pool import RESTARTS
from visinfer.cluster.slots import Slot
from visinfer.errors import VisinferError
from visinfer.io.location import Location
from visinfer.runtime.interruption import exiting
from visinfer.runtime.progress import progress
from visinfer.search.proposals import AshaByFamily, Searcher
from visinfer.search.recorder import Listener, Recorder
from visinfer.search.selection import ranked
from visinfer.search.trial import Trial, Trials
from visinfer.tables.setup import Setup
from visinfer.training.job import Job


def search(
    setup: Setup,
    space: Space,
    launcher: Launcher,
    work: Location,
    seed: int,
    listener: Listener = lambda *_: None,
    title: str = "Trials",
) -> list[TrialRecord]:
    """Runs `space.trials` trials, counting those already journalled in `work`."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    slot = launcher.slot(space.trials)
    fed = launcher.feed.provide([Job(setup, family, setup.scored_on, seed, work) for family in space.longest()])
    trials = Trials(fed[0].setup, space, seed, work, slot)
    with progress(title, space.trials) as advance:
        recorder = Recorder(listener, advance, slot)
        while suspects := _run(trials, recorder, space.trials, slot.count):
            _find_too_large(trials, recorder, suspects)
    records = [recorder.records[number] for number in sorted(recorder.records)]
    if not ranked(records):
        causes = [record.error for record in records]
        raise VisinferError(f"all {len(records)} trials failed: {max(causes, key=causes.count)}")
    return records


def _find_too_large(trials: Trials, recorder: Recorder, suspects: set[int]) -> None:
    """Replays the trials so far one at a time. One that is killed for memory when it is alone has failed."""
    if len(suspects) == 1:
        trials.too_large.update(suspects)
        return
    while _run(trials, recorder, max(recorder.records) + 1, at_once=1):
        trials.too_large.add(recorder.latest)


def _run(trials: Trials, recorder: Recorder, count: int, at_once: int) -> set[int]:
    """Tune gives up when Ray kills a worker for its node's memory. This then returns the trials that were under way."""
    scheduler, work = AshaByFamily(trials.space), trials.work
    trainable = tune.with_parameters(Trial, trials=trials)
    tuner = tune.Tuner(
        tune.with_resources(trainable, partial(_resources, trials.slot)),
        tune_config=tune.TuneConfig(
            search_alg=Searcher(trials, count),
            scheduler=scheduler,
            num_samples=count,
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
    except RuntimeError as error:
        suspects = {number for number, record in recorder.records.items() if record.status == "running"}
        if not isinstance(error.__cause__, OutOfMemoryError) or suspects <= trials.too_large:
            raise
        return suspects
    return set()


def _resources(slot: Slot, config: dict[str, Any]) -> Any:
    """Tune reuses a process only for an equal request, so each generation of processes has a request of its own.

    For one bundle, the two strategies place it alike.
    """
    generation = config["number"] // (slot.trainings_per_process * slot.count)
    return tune.PlacementGroupFactory([slot.bundle], "STRICT_PACK" if generation % 2 else "PACK")
