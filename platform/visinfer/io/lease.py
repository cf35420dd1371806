"""Holding something against other processes, on storage whose locks cannot be trusted: NFS, Lustre or a bucket.

Each contender writes a file of its own, renews it, and then reads the others. Of any two, at least one sees the other.
"""

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

from visinfer.errors import VisinferError
from visinfer.io.location import Location
from visinfer.runtime.progress import say

RENEW_S, EXPIRY_S = 5, 30
# No two clocks differ by this much, so an older file needs no watching.
_LONG_DEAD_S = 900


def _process_table() -> str:
    """Equal for processes that can look each other up. Containers may share a host's name."""
    identities = [Path("/proc/sys/kernel/random/boot_id"), Path("/proc/self/ns/pid")]
    boot, namespace = (path if path.exists() else None for path in identities)
    return f"{socket.gethostname()} {boot and boot.read_text().strip()} {namespace and namespace.stat().st_ino}"


class Lease:
    """A context manager. `refusal` makes the message from the holder's description.

    With `per_machine`, the processes of one machine hold it together.
    """

    def __init__(self, folder: Location, refusal: Callable[[str], str], *, per_machine: bool = False) -> None:
        self._file, self._refusal, self._per_machine = folder / f"{uuid.uuid4().hex}.json", refusal, per_machine
        self._own = {"host": socket.gethostname(), "table": _process_table(), "pid": os.getpid(), "holds": False}
        self._own["started"] = psutil.Process().create_time()
        self._ended, self._writing, self._lost = threading.Event(), threading.Lock(), False

    def __enter__(self) -> Self:
        self._write()
        try:
            threading.Thread(target=self._renew, daemon=True).start()
            for name in self._file.parent.files():
                if name.endswith(".json") and name != self._file.name:
                    self._outlast(self._file.parent / name)
            self._own["holds"] = True
            self._write()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_renewing()
        self._file.delete()

    def stop_renewing(self) -> None:
        with self._writing:
            self._ended.set()

    def require(self) -> None:
        """A process that was suspended for long may have been taken for dead."""
        if self._lost:
            raise VisinferError(self._refusal("another process, which took over while this one was suspended"))

    def _write(self) -> None:
        self._file.write(json.dumps(self._own | {"renewed": time.time()}).encode())

    def _renew(self) -> None:
        while not (self._lost or self._ended.wait(RENEW_S)):
            with self._writing, suppress(OSError):
                self._lost = not (self._ended.is_set() or self._file.exists())
                if not (self._lost or self._ended.is_set()):
                    self._write()

    def _outlast(self, file: Location) -> None:
        """Returns once the other is gone or dead. Of two that arrive together, the later name gives way."""
        last, deadline, is_told = _read(file), time.monotonic() + EXPIRY_S, False
        while last and (other := _read(file)):
            is_near = other["table"] == self._own["table"]
            is_alive = _is_running(other) if is_near else other["renewed"] != last["renewed"]
            if self._per_machine and other["host"] == self._own["host"] and (is_alive or not is_near):
                return
            if is_alive and (other["holds"] or file.name < self._file.name):
                raise VisinferError(self._refusal(f"process {other['pid']} on {other['host']}"))
            if is_alive:
                last, deadline = other, time.monotonic() + EXPIRY_S
            elif is_near or time.monotonic() > deadline or time.time() > other["renewed"] + _LONG_DEAD_S:
                file.delete()
                return
            elif not is_told:
                say(f"Checking for up to {EXPIRY_S} s whether process {other['pid']} on {other['host']} still runs.")
                is_told = True
            time.sleep(0.2)


def _read(file: Location) -> dict[str, Any] | None:
    try:
        return dict(json.loads(file.read()))
    except (VisinferError, OSError):
        if file.exists():
            return dict(json.loads(file.read()))  # it was being replaced
        return None


def _is_running(other: dict[str, Any]) -> bool:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(other["pid"])
        return bool(abs(process.create_time() - other["started"]) < 2 and process.status() != psutil.STATUS_ZOMBIE)
    return False
