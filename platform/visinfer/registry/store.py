"""The MLflow store: the user's server or database, or SQLite under `VISINFER_HOME`."""

import os
import re
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import mlflow
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.rest_utils import http_request

from visinfer.errors import VisinferError
from visinfer.io.location import Location
from visinfer.io.storage import JOB_FOLDER, lasting, storage
from visinfer.registry.database import Database
from visinfer.registry.relocation import moves, path_of, recorded, relocate
from visinfer.runtime.environment import home
from visinfer.runtime.provenance import fingerprint

_ANSWER_S = 5
_MAX_KEY, _MAX_VALUE = 200, 5000


def tracking_uri() -> str:
    uri = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else f"sqlite:///{quote(str(home()))}/mlflow.db"
    return str(re.sub(r"^(sqlite[^:]*:///)(~[^/]*)", lambda found: f"{found[1]}{Path(found[2]).expanduser()}", uri))


def store_name() -> str:
    """The tracking URI, without its password."""
    return str(Database.at(tracking_uri()) or re.sub(r"(?<=//)[^/]*@", "", tracking_uri()))


def database_file() -> Path | None:
    """Where the store is SQLite."""
    database = Database.at(tracking_uri())
    if file := database and database.file:
        lasting(file, "set MLFLOW_TRACKING_URI to a server or PostgreSQL, or VISINFER_HOME to an absolute path")
    return file or None


@contextmanager
def using_store(*, writes: bool = True) -> Iterator[None]:
    """Around every use of the store, or as a decorator."""
    database, file = Database.at(tracking_uri()), database_file()
    if tracking_uri().startswith("http"):
        _require_answer()
    if writes and database and database.is_read_only:
        raise VisinferError(f"{file}: is read-only; set VISINFER_HOME to a folder that can be written to")
    with database.in_use() if database and file else nullcontext():
        if database and file and not database.is_read_only:
            client()
            if moves(file):
                with alone():
                    relocate(file)
        yield


def _require_answer() -> None:
    """MLflow's client tries a server that is down for minutes, in silence. Any answer at all will do."""
    try:
        credentials = get_default_host_creds(tracking_uri())
        http_request(
            credentials, "/health", "GET", max_retries=1, backoff_factor=0, timeout=_ANSWER_S, raise_on_status=False
        )
    except MlflowException as error:
        raise VisinferError(
            f"the MLflow server at {store_name()} does not answer; start it, or change MLFLOW_TRACKING_URI"
        ) from error


def alone() -> AbstractContextManager[None]:
    """Keeps other processes' such blocks out, where the store is a database. A server offers no lock."""
    database = Database.at(tracking_uri())
    return database.alone() if database else nullcontext()


def client() -> Any:
    return _client(tracking_uri(), database_file())


@cache
def _client(uri: str, file: Path | None) -> Any:
    """`file` tells apart a relative URI's databases."""
    if not Database.at(uri):
        return mlflow.MlflowClient(uri, uri)
    # Processes that create the database together crash in its migrations.
    with alone():
        opened = mlflow.MlflowClient(uri, uri)
        opened.search_registered_models(max_results=1)
        return opened


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.+-]{0,99}", name):
        raise VisinferError(f"a model's name may have up to 100 letters, digits and . _ + -, got {name!r}")


def as_key(name: str) -> str:
    """A user's label as a key that MLflow takes, and that no other label gets."""
    plain = re.sub(r"[^\w-]", "_", name)[:_MAX_KEY]
    return name if plain == name else f"{plain}_{fingerprint(name)[:4]}"


@contextmanager
def tolerating(code: str) -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code != code:
            raise


def experiment_id(name: str) -> str:
    """Each model name has its experiment."""
    if client().get_experiment_by_name(name) is None:
        with tolerating("RESOURCE_ALREADY_EXISTS"):
            artifacts = artifact_folder(name)
            # The tag opens the UI on the experiment's runs, and not on MLflow's pages for language models.
            client().create_experiment(name, artifacts, {"mlflow.experimentKind": "custom_model_development"})
    experiment = client().get_experiment_by_name(name)
    if experiment.lifecycle_stage != "active":
        raise VisinferError(f"the MLflow experiment {name!r} was deleted; restore it, or choose another name")
    if tracking_uri().startswith("http") and experiment.artifact_location.startswith(("/", "file:")):
        raise VisinferError(
            f"the MLflow experiment {name!r} keeps artifacts at {experiment.artifact_location}, a path on whichever "
            "machine logs them; start the server with --artifacts-destination, and choose a new name"
        )
    if JOB_FOLDER in experiment.artifact_location:
        raise VisinferError(
            f"the MLflow experiment {name!r} keeps artifacts at {experiment.artifact_location}, in a Ray job's "
            "temporary folder, where they are lost; choose a new name"
        )
    return str(experiment.experiment_id)


def artifact_folder(name: str) -> str | None:
    """A server has a place for artifacts. With a database, MLflow would use the current folder."""
    if not Database.at(tracking_uri()):
        return None
    file = database_file()
    folder = (Location.of(file.parent) if file else storage()) / "artifacts" / name
    # MLflow has its own S3 client, which would ignore the override and send the models to AWS.
    if "endpoint_override" in folder.query and not {"MLFLOW_S3_ENDPOINT_URL", "AWS_ENDPOINT_URL"} & set(os.environ):
        raise VisinferError("VISINFER_STORAGE overrides S3's endpoint, so set MLFLOW_S3_ENDPOINT_URL to it as well")
    return recorded(Path(folder.path)) if folder.is_local else str(replace(folder, query=""))


class Run:
    def __init__(self, run_id: str) -> None:
        self.id = run_id

    @classmethod
    def create(cls, experiment: str, name: str, tags: Mapping[str, object]) -> "Run":
        return cls(
            client().create_run(experiment, run_name=name, tags={k: str(v) for k, v in tags.items()}).info.run_id
        )

    def log_params(self, params: Mapping[str, object]) -> None:
        client().log_batch(self.id, params=[Param(key, str(value)[:_MAX_VALUE]) for key, value in params.items()])

    def set_tags(self, tags: Mapping[str, object]) -> None:
        client().log_batch(self.id, tags=[RunTag(key, str(value)) for key, value in tags.items()])

    def log_metrics(self, *points: tuple[int, Mapping[str, float | None]]) -> None:
        now = int(time.time() * 1000)
        named = [(as_key(key), value, step) for step, each in points for key, value in each.items()]
        client().log_batch(
            self.id, metrics=[Metric(key, value, now, step) for key, value, step in named if value is not None]
        )

    def log_files(self, files: Mapping[str, bytes], folder: str | None = None) -> None:
        with tempfile.TemporaryDirectory() as staging:
            for name, content in files.items():
                (Location.of(staging) / name).write(content)
            self.log_folder(staging, folder)

    def log_folder(self, source: str, folder: str | None) -> None:
        """A full disk leaves no part of it behind."""
        try:
            client().log_artifacts(self.id, source, folder)
        except OSError:
            with suppress(OSError, MlflowException, VisinferError):
                target = path_of(client().get_run(self.id).info.artifact_uri)
                for entry in Path(source).iterdir() if target else ():
                    Location.of(f"{target}/{folder or ''}/{entry.name}").delete()
            raise

    @contextmanager
    def running(self) -> Iterator["Run"]:
        try:
            yield self
        except BaseException as error:
            with suppress(MlflowException):  # the store may be the very fault
                client().set_terminated(self.id, "FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        client().set_terminated(self.id)
