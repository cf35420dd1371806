"""A sweep's parent run and its trials' child runs. A resumed sweep goes on in the same runs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from mlflow.exceptions import MlflowException

from visinfer.registry.store import Run, client, experiment_id
from visinfer.training.fitting import Report

_STATUSES = {"finished": "FINISHED", "stopped": "FINISHED", "failed": "FAILED"}


def _search(experiment: str, tags: Mapping[str, str]) -> Iterator[Any]:
    query, token = " and ".join(f"tags.`{key}` = '{value}'" for key, value in tags.items()), None
    while True:
        page = client().search_runs([experiment], query, page_token=token)
        yield from page
        if not (token := page.token):
            return


class SweepLog:
    """`sweep` is the name of the sweep's work folder."""

    def __init__(self, name: str, title: str, sweep: str, params: Mapping[str, object]) -> None:
        self._experiment = experiment_id(name)
        earlier = next(_search(self._experiment, {"sweep": sweep}), None)
        self.run = (
            Run(earlier.info.run_id)
            if earlier
            else Run.create(self._experiment, title, {"sweep": sweep, "stage": "sweep"})
        )
        children = list(_search(self._experiment, {"mlflow.parentRunId": self.run.id})) if earlier else []
        if earlier:
            client().update_run(self.run.id, "RUNNING")
        else:
            self.run.log_params(params)
        self._children = {int(child.data.tags["trial"]): Run(child.info.run_id) for child in children}
        self._epochs = {number: self._last_epoch(child) for number, child in self._children.items()}
        self._open = {int(child.data.tags["trial"]) for child in children if child.info.status == "RUNNING"}

    @staticmethod
    def _last_epoch(run: Run) -> int:
        return max((metric.step for metric in client().get_metric_history(run.id, "score")), default=0)

    def start_trial(self, number: int, params: Mapping[str, Any]) -> None:
        if number not in self._children:
            tags = {"mlflow.parentRunId": self.run.id, "trial": number}
            self._children[number] = Run.create(self._experiment, f"{params['family']}-{number:03d}", tags)
        if number not in self._open or not self._epochs.get(number):
            self._children[number].log_params(params)
        self._open.add(number)

    def report(self, number: int, report: Report) -> None:
        """A report that is replayed is not logged again."""
        if report.epoch > self._epochs.get(number, 0):
            self._children[number].log_metrics(*report.curve, (report.epoch, report.scores))
            tags = {f"worker.{key}": value for key, value in report.worker.items()}
            self._children[number].set_tags(tags | {"device": report.device})
            self._epochs[number] = report.epoch

    def end_trial(self, number: int, status: str, error: str | None) -> None:
        self._children[number].set_tags({"outcome": f"{status}: {error}" if error else status})
        client().set_terminated(self._children[number].id, _STATUSES[status])
        self._open.discard(number)

    @contextmanager
    def running(self) -> Iterator[None]:
        with self.run.running():
            try:
                yield
            finally:
                with suppress(MlflowException):  # the store may be the very fault
                    for number in self._open:
                        client().set_terminated(self._children[number].id, "KILLED")
