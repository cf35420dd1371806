"""Tune's events, as a record for each trial."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from ray import tune

from visinfer.analysis.lineage import TrialRecord
from visinfer.cluster.slots import Slot
from visinfer.cluster.waiting import Wait
from visinfer.errors import NodeError
from visinfer.training.fitting import Report

# Called when a trial starts, reports or ends, with the report if there is one.
Listener = Callable[[TrialRecord, Report | None], None]


class Recorder(tune.Callback):
    def __init__(self, listener: Listener, advance: Callable[[int], None], slot: Slot) -> None:
        self.records: dict[int, TrialRecord] = {}
        self.latest = 0
        self._listener, self._advance, self._wait = listener, advance, Wait(slot)
        self._counted: set[int] = set()
        self._fault: Exception | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks, for a restore that is never used

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        if self._fault:
            raise self._fault
        statuses = Counter(trial.status for trial in trials)
        self._wait.check(statuses["RUNNING"], statuses["RUNNING"] + statuses["PENDING"])

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.latest = trial.config["number"]
        self.records[self.latest] = TrialRecord(**trial.config)
        self._tell(self.records[self.latest], None)

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any) -> None:
        if "report" in result:
            record, report = self.records[trial.config["number"]], Report(**result["report"][0])
            record.scores = report.scores
            self._tell(record, report)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        result = trial.last_result
        finished = "report" in result and result["report"][0]["finished"]
        self._end(
            trial, "failed" if "failure" in result else "finished" if finished else "stopped", result.get("failure")
        )
        if result.get("node_at_fault"):  # its worker would go on to fail every other trial, within seconds
            self._fault = self._fault or NodeError(result["failure"])

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        if isinstance(cause := getattr(trial.get_pickled_error(), "cause", None), OSError):
            self._fault = self._fault or cause  # no fault of the trial's, which goes on when the sweep is resumed
            return
        lines = [line for line in (trial.get_error() or "").splitlines() if "Error" in line]
        self._end(trial, "failed", f"its worker was lost repeatedly ({''.join(lines[-1:]).strip()[:300]})")

    def _tell(self, record: TrialRecord, report: Report | None) -> None:
        """An error waits for the end of the step. From here, Tune would keep only the text of its traceback."""
        try:
            if not self._fault:
                self._listener(record, report)
        except Exception as error:
            self._fault = error

    def _end(self, trial: Any, status: Any, error: str | None) -> None:
        record = self.records.setdefault(trial.config["number"], TrialRecord(**trial.config))
        record.status, record.error = status, error
        self._tell(record, None)
        self._advance(record.number not in self._counted)
        self._counted.add(record.number)
