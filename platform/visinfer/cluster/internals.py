"""Every use of a name that Ray keeps private. Check each one when Ray is upgraded."""

import signal
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil
import ray
from ray._private import state, worker

HEAD = "node:__internal_head__"
_ABORT_S = 5


def loopback_only() -> AbstractContextManager[Any]:
    """Ray reads its loopback switch on import, which has happened by now."""
    return patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)


def keeping_sigterm_handler() -> AbstractContextManager[Any]:
    """`ray.init` replaces the program's own handler with one that exits."""
    has_own = callable(signal.getsignal(signal.SIGTERM))
    return patch("ray._private.utils.set_sigterm_handler") if has_own else nullcontext()


def owns_cluster() -> bool:
    return bool(worker.global_worker.node.is_head())


def monitor_options() -> dict[str, str] | None:
    """On the head: the command line of this cluster's monitor, the process that autoscales. None if it is elsewhere."""
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        if any(word.endswith(("autoscaler/v2/monitor.py", "autoscaler/_private/monitor.py")) for word in words[:3]):
            options = dict(word.split("=", 1) for word in words if "=" in word)
            if Path(options.get("--logs-dir", "")) == _logs():
                return options
    return None


def monitor_has_run() -> bool:
    """Both of Ray's autoscalers leave this key, also from KubeRay's separate container."""
    return bool(worker.global_worker.gcs_client.internal_kv_exists(b"AutoscalerMetricsAddress", None))


def monitor_log() -> Path:
    """On the head. Ray's status calls drop the cloud's reason for a failed launch, and only this file has it."""
    return _logs() / "monitor.log"


def _logs() -> Path:
    return Path(worker.global_worker.node.get_logs_dir_path())


def live_train_workers() -> int:
    job = ray.JobID.from_hex(ray.get_runtime_context().get_job_id())
    actors = state.actors(job_id=job, actor_state_name="ALIVE").values()
    return sum(actor["ActorClassName"] == "RayTrainWorker" for actor in actors)


def abortable_trainer(function: Callable[..., None], **options: Any) -> tuple[Any, Callable[[], None]]:
    """Ray Train's trainer, and a function that withdraws its request for nodes and ends its workers.

    Ray offers that only to its own handler of Ctrl-C, which then exits as if the training had succeeded.
    """
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    trainer, controllers = DataParallelTrainer(function, **options), list[Any]()
    trainer._register_sigint_handler = controllers.append

    def abort() -> None:
        with suppress(ray.exceptions.RayError):
            ray.get([controller.abort.remote() for controller in controllers], timeout=_ABORT_S)

    return trainer, abort


def keeping_starting_workers() -> AbstractContextManager[Any]:
    """Tune gives a free worker to a trial whose own is still starting, and asks for a new one for the next trial.

    The discarded worker holds its GPU until it has started, so more would be rented than the limit allows.
    """
    from ray.tune.execution.tune_controller import TuneController

    reuse = TuneController._maybe_reuse_cached_actor

    def unless_starting(self: Any, trial: Any) -> bool:
        own = None if trial in self._resetting_trials else self._trial_to_actor.get(trial)
        return not (own and self._actor_manager.is_actor_started(own)) and reuse(self, trial)

    return patch.object(TuneController, "_maybe_reuse_cached_actor", unless_starting)


def stop_tuning(controller: Any) -> None:
    """End the trials of the controller that Tune gave to a scheduler. Tune does so after an error, but not Ctrl-C."""
    controller._tune_controller.cleanup()


def stop_executing(dataset: Any) -> None:
    """End the tasks of a Ray Dataset that is being read, and its request for nodes.

    The Dataset knows its executor only after the first block, so the executor's thread is looked for.
    """
    executor: Any
    for executor in threading.enumerate():
        if executor.name.startswith("StreamingExecutor") and dataset._uuid in executor.name:
            executor.shutdown(force=True)
