"""Ending a command on SIGTERM or Ctrl-C: one line that says how to go on, and nothing left behind."""

import os
import shlex
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NoReturn

import psutil

# Slurm kills what is left after 30 s.
_GRACE_S = 20
_received: list[int] = []
_options: list[str] = []


def exiting() -> bool:
    """Whether a signal is ending the process, so that clean-up must not wait on a cluster that may be gone."""
    return bool(_received)


def go_on_with(option: str) -> None:
    """From now on, the command needs this option in order to go on where it stopped."""
    _options[:] = [option]


@contextmanager
def ending_on_signals(command: Sequence[str]) -> Iterator[None]:
    """`command` is what the user would type to run this again."""

    def stop(number: int, _: object) -> None:
        if _received:
            # Slurm and a batch script may each send SIGTERM. Only a second Ctrl-C asks for haste.
            return _exit() if number == signal.SIGINT else None
        _received.append(number)
        again = shlex.join([*command, *(option for option in _options if option not in command)])
        # Said first, since SIGKILL may follow within seconds.
        line = "\n" * os.isatty(2) + f"Stopped by {signal.Signals(number).name}. To go on: {again}\n"
        with suppress(OSError):
            os.write(2, os.fsencode(line))
        if not os.environ.get("VISINFER_DEBUG"):
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # Ray's own threads would report the loss of its nodes
        threading.Timer(_GRACE_S, _exit).start()
        raise KeyboardInterrupt

    # A shell starts a background job with Ctrl-C ignored.
    numbers = [number for number in (signal.SIGTERM, signal.SIGINT) if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        if _received:
            _exit()
        for number, handler in before.items():
            signal.signal(number, handler)


def end_children() -> None:
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()


def _exit() -> NoReturn:
    """Without Python's own shutdown, in which Ray's threads abort or hang."""
    end_children()
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(128 + _received[0])
