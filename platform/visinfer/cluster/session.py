"""Ray for the length of a stage: the user's cluster, or a private one on loopback."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import joblib
import psutil
import ray
import ray.data
from ray.exceptions import RayTaskError

from visinfer.cluster import internals
from visinfer.errors import VisinferError
from visinfer.runtime.environment import in_ray_job, private_environment
from visinfer.runtime.interruption import exiting

_OBJECT_STORE_SHARE, _OBJECT_STORE_MAX_BYTES = 0.25, 2 * 2**30
_TUNE = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the newer reporter prints whatever its verbosity
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
}


@contextmanager
def ray_session() -> Iterator[None]:
    """Sessions nest, and one that the caller opened stays open."""
    with worker_fault():
        if ray.is_initialized():
            yield
        elif os.environ.get("RAY_ADDRESS", "local") != "local" or in_ray_job():
            with _connected(os.environ.get("RAY_ADDRESS", "auto")):
                yield
        else:
            with _private():
                yield


def is_private() -> bool:
    """Whether this process started the cluster that it uses, on its own machine."""
    return internals.owns_cluster()


@contextmanager
def worker_fault() -> Iterator[None]:
    """A worker's `VisinferError` arrives as itself."""
    try:
        yield
    except RayTaskError as error:
        cause = error
        while isinstance(cause, RayTaskError) or (cause.__cause__ and not isinstance(cause, VisinferError)):
            cause = cause.cause if isinstance(cause, RayTaskError) else cause.__cause__
        if isinstance(cause, VisinferError | OSError):
            raise cause from None
        raise


@contextmanager
def _connected(address: str, home: str | None = None, **options: object) -> Iterator[None]:
    """`home` is for Ray's own processes. In this one, `~` goes on meaning the user's."""
    with patch.dict(os.environ, _TUNE):
        try:
            try:
                with internals.keeping_sigterm_handler(), _home_set_to(home):
                    ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False, **options)
            except ConnectionError as error:
                raise VisinferError(
                    f"cannot reach the Ray cluster at {address}; unset RAY_ADDRESS to run here"
                ) from error
            _quieten()
            yield
        finally:
            # The signal may have ended the cluster too, and Ray would wait for it. A live one notices the exit.
            if not exiting():
                ray.shutdown()


@contextmanager
def _home_set_to(home: str | None) -> Iterator[None]:
    """Unlike `patch.dict`, this leaves what Ray adds to the environment meanwhile."""
    before = str(Path.home())
    os.environ["HOME"] = home or before
    try:
        yield
    finally:
        os.environ["HOME"] = before


def _quieten() -> None:
    for name in ("ray", "ray.data", "ray.tune", "ray.train"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False


@contextmanager
def _private() -> Iterator[None]:
    before = set(psutil.Process().children(recursive=True))
    memory = int(min(psutil.virtual_memory().available * _OBJECT_STORE_SHARE, _OBJECT_STORE_MAX_BYTES))
    # The folder's name is short because Ray's sockets live in it.
    with tempfile.TemporaryDirectory(prefix="vi", dir="/tmp", ignore_cleanup_errors=True) as folder:
        environment = private_environment(Path(folder))
        home = environment.pop("HOME")
        options = {"include_dashboard": False, "object_store_memory": memory, "_temp_dir": folder}
        with patch.dict(os.environ, environment), internals.loopback_only():
            started: set[psutil.Process] = set()
            try:
                # Ray's own count includes cores that a batch system has given to other jobs.
                with _connected("local", home, num_cpus=joblib.cpu_count(), **options):
                    try:
                        yield
                    finally:
                        started = set(psutil.Process().children(recursive=True)) - before
            finally:
                _end((started | set(psutil.Process().children(recursive=True))) - before)


def _end(processes: set[psutil.Process]) -> None:
    """Workers outlive `ray.shutdown` by a few seconds."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if "ray" in " ".join(process.cmdline()[:2]):
                process.kill()
