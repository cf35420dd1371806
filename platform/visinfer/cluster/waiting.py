"""Saying what a stage is waiting for, and giving up."""

import math
import time

from visinfer.cluster.nodes import AutoscalerNews, alive_nodes, counted, describe
from visinfer.cluster.slots import Slot
from visinfer.errors import VisinferError
from visinfer.runtime.progress import say

POLL_S = 1
_REPEAT_S = 60
# A worker on a node that is up and free has started by then.
_START_S = 45


class Wait:
    """Call `check` often while work is outstanding."""

    def __init__(self, slot: Slot) -> None:
        self._slot, self._news = slot, AutoscalerNews() if slot.autoscales else None
        self._idle_since = time.monotonic()
        self._checked = self._said_waiting = self._said_news = -math.inf
        self._told = ("", False)

    def check(self, running: int, wanted: int) -> None:
        """`running` workers have started, of the `wanted` that there is work for."""
        now = time.monotonic()
        if running or not wanted:
            self._idle_since, self._said_waiting = now, -math.inf
        if running >= wanted or now < self._checked + POLL_S:
            return
        self._checked = now
        if self._news:
            self._news.update()
        if not running:
            self._idle(now)
        if self._news:
            self._tell(self._news, now)

    def _tell(self, news: AutoscalerNews, now: float) -> None:
        """A cloud's refusals repeat, each with another request id, so only the first is told at once."""
        text, was_fault = self._told
        if news.latest != text and (news.is_fault != was_fault or now > self._said_news + _REPEAT_S):
            say(f"The autoscaler says: {news.latest}")
            self._said_news, self._told = now, (news.latest, news.is_fault)

    def _idle(self, now: float) -> None:
        slot, waited = self._slot, now - self._idle_since
        is_up = bool(slot.node_id) or any(node.room(slot.bundle) for node in alive_nodes().values())
        if is_up and waited < _START_S:
            return
        need = describe(slot.bundle)
        need = f"{need}, which other work holds" if is_up else f"a node with {need}"
        minutes = max(slot.request.wait_minutes, is_up * _START_S / 60)
        limit = counted(minutes, "minute")
        if waited > 60 * minutes:
            reason = f" The autoscaler says: {self._news.latest}" if self._news and self._news.latest else ""
            raise VisinferError(f"gave up after {limit} of waiting for {need}; finished work is kept.{reason}")
        if now > self._said_waiting + _REPEAT_S:
            so_far = f" for {counted(round(waited / 60), 'minute')}" * (waited > _START_S)
            say(f"Waiting{so_far} for {need}. It gives up after {limit} (--wait-minutes).")
            self._said_waiting = now
