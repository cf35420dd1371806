"""Ensembles on Ray Train. Members are independent, so each worker trains its own share of the packs."""

import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import Any

import ray
import ray.train

from visinfer.cluster import internals
from visinfer.cluster.devices import claim
from visinfer.cluster.launcher import Launcher
from visinfer.cluster.pool import RESTARTS
from visinfer.cluster.slots import Slot
from visinfer.cluster.waiting import POLL_S, Wait
from visinfer.errors import VisinferError
from visinfer.io.location import Location
from visinfer.runtime.interruption import exiting
from visinfer.runtime.progress import progress
from visinfer.training.fitting import train
from visinfer.training.job import Job, unfinished

# Workers restart from their checkpoints in order to take in a node that has joined.
_REGROUP_S = 20


def _work(config: dict[str, Any]) -> None:
    """After a restart, finished packs are skipped and the others go on from their checkpoints."""
    claim(config["slot"])
    context = ray.train.get_context()
    groups = ray.get(config["groups"])[context.get_world_rank() :: context.get_world_size()]
    share = [job for group in groups for job in group]
    del groups  # a job that is done lets go of its tables
    while share:
        train(share.pop(0))


def train_ensemble(jobs: Sequence[Job], launcher: Launcher, workers: int | None = None) -> None:
    """With at most `workers`. It starts with the first that a node can hold, and grows as others join."""
    if not (todo := launcher.feed.provide(unfinished(jobs))):
        return
    groups: dict[Location, list[Job]] = {}
    for job in todo:  # those that share a first phase follow each other on one worker
        groups.setdefault(job.shared or job.result, []).append(job)
    slot, folder = launcher.slot(min(workers or len(groups), len(groups))), todo[0].work / "train"
    trainer, abort = internals.abortable_trainer(
        _work,
        train_loop_config={"groups": ray.put(list(groups.values())), "slot": slot},
        scaling_config=ray.train.ScalingConfig(
            num_workers=(1, slot.count),
            elastic_resize_monitor_interval_s=_REGROUP_S,
            use_gpu=bool(slot.gpus),
            resources_per_worker=slot.bundle,
        ),
        run_config=ray.train.RunConfig(
            name=uuid.uuid4().hex[:8],  # Ray Train resumes whatever ran under a name before
            storage_path=folder.path,
            storage_filesystem=folder.filesystem,
            failure_config=ray.train.FailureConfig(max_failures=RESTARTS),
        ),
    )
    ended, watcher = Event(), ThreadPoolExecutor(1)
    with progress("Ensemble", len(todo)) as advance:
        watching = watcher.submit(_watch, todo, slot, advance, ended)
        watching.add_done_callback(lambda future: future.exception() and abort())
        try:
            trainer.fit()
        except ray.train.TrainingFailedError as error:
            raise _cause(error) from error
        except ray.exceptions.RayActorError as error:
            raise (watching.exception() if watching.done() else None) or error from None
        except KeyboardInterrupt:
            abort()
            raise
        finally:
            ended.set()
            watcher.shutdown(wait=not exiting())


def _watch(jobs: Sequence[Job], slot: Slot, advance: Callable[[int], None], ended: Event) -> None:
    wait, waiting, last = Wait(slot), {job.result for job in jobs}, False
    while waiting and not last:
        last = ended.wait(2 * POLL_S)
        done = {result for result in waiting if result.exists()}
        waiting -= done
        advance(len(done))
        if waiting and not last:
            wait.check(internals.live_train_workers(), slot.count)


def _cause(error: Exception) -> VisinferError:
    own = [each for each in getattr(error, "worker_failures", {}).values() if isinstance(each, VisinferError)]
    return own[0] if own else VisinferError(f"the ensemble failed: {str(error).strip().splitlines()[-1]}")
