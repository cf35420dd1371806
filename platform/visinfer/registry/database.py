"""MLflow's store when it is a database that visinfer opens itself, and keeping that safe among processes."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import sqlalchemy
from filelock import FileLock
from sqlalchemy.exc import ArgumentError, DBAPIError, NoSuchModuleError

from visinfer.errors import VisinferError
from visinfer.io.lease import Lease
from visinfer.io.location import Location

_ENGINES = ("sqlite", "postgresql", "mysql", "mssql")
# PostgreSQL names an advisory lock by a number.
_LOCK = int.from_bytes(b"visinfer")
_CONNECT_S = 10
_using = threading.local()


@dataclass(frozen=True)
class Database:
    """Its text never shows the password."""

    url: sqlalchemy.URL

    @classmethod
    def at(cls, uri: str) -> Self | None:
        """None for a server."""
        scheme = uri.partition(":")[0].partition("+")[0]
        if scheme == "postgres":
            raise VisinferError("MLFLOW_TRACKING_URI: MLflow needs it to start with postgresql://, not postgres://")
        if scheme not in _ENGINES:
            return None
        try:
            return cls(sqlalchemy.make_url(uri))
        except (ArgumentError, ValueError):
            raise VisinferError(f"MLFLOW_TRACKING_URI: must have the form {scheme}://USER@HOST:PORT/DATABASE") from None

    def __str__(self) -> str:
        return str(self.url.difference_update_query(["password"]))

    @property
    def file(self) -> Path | None:
        is_sqlite = self.url.get_backend_name() == "sqlite"
        if is_sqlite and self.url.database in (None, "", ":memory:"):
            raise VisinferError(f"{self}: is a database in memory, and its models would be lost; name a file")
        return Path(str(self.url.database)).absolute() if is_sqlite else None

    @property
    def is_read_only(self) -> bool:
        file = self.file
        return bool(file and not (Location.of(file).is_writable() and Location.of(file.parent).is_writable()))

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Network filesystems lose SQLite's locks, and even a reader may then undo another machine's write.

        So one machine at a time uses the file. Blocks nest.
        """
        file = self.file
        if not file or getattr(_using, "file", None) == file or self.is_read_only:
            yield
            return

        def refusal(holder: str) -> str:
            return (
                f"{file}: is in use by {holder}, and SQLite is not safe between machines. Wait for it to end, or set "
                "MLFLOW_TRACKING_URI to PostgreSQL or an MLflow server"
            )

        with Lease(Location.of(f"{file}.users"), refusal, per_machine=True):
            _using.file = file
            try:
                yield
            finally:
                _using.file = None

    @contextmanager
    def alone(self) -> Iterator[None]:
        """For what a transaction of MLflow's does not cover."""
        if self.is_read_only:
            yield
            return
        if self.file:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{self.file}.lock"):
                yield
            return
        with self._connect() as connection:
            if self.url.get_backend_name() == "postgresql":
                connection.execute(sqlalchemy.select(sqlalchemy.func.pg_advisory_lock(_LOCK)))
            yield

    def _connect(self) -> sqlalchemy.Connection:
        """Once, where MLflow would try in silence for minutes. Closing the connection frees its locks."""
        is_postgresql = self.url.get_backend_name() == "postgresql"
        options = {"connect_timeout": _CONNECT_S} if is_postgresql and "connect_timeout" not in self.url.query else {}
        try:
            engine = sqlalchemy.create_engine(
                self.url, poolclass=sqlalchemy.NullPool, isolation_level="AUTOCOMMIT", connect_args=options
            )
            return engine.connect()
        except (ImportError, NoSuchModuleError) as error:
            remedy = "; add visinfer's `postgres` extra, and start the URI with postgresql://" * is_postgresql
            raise VisinferError(f"{self}: its driver is not installed ({error}){remedy}") from None
        except DBAPIError as error:
            raise VisinferError(f"{self}: cannot be opened ({str(error.orig).strip().splitlines()[0]})") from None
