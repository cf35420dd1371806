"""One line for a fault that is not a bug."""

import errno
import os
import re
import sys
from collections.abc import Iterator

from visinfer.errors import VisinferError
from visinfer.runtime.environment import in_ray_job

# How the system, a quota and SQLite each say it. Libraries pass on the words, and seldom the number.
_FULL = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "database or disk is full")


def explain(error: BaseException) -> str | None:
    """None for an error whose traceback is needed."""
    chain = list(_chain(error))
    if full := [each for each in chain if any(words in str(each) for words in _FULL)]:
        place = next((each.filename for each in full if isinstance(each, OSError) and each.filename), None)
        where = f" at {place}" if place else " that holds VISINFER_HOME, VISINFER_STORAGE, --out or /tmp"
        return f"no space is left on the disk{where}. Finished work is kept; free some space, and go on"
    if (
        isinstance(error, VisinferError)
        and in_ray_job()
        and re.search(r"^(?!/|\w+://).*: no such (file|dataset)", str(error))
    ):
        return f"{error}. A job uploads only the code, so give data by URI or by an absolute path that is shared"
    if isinstance(error, VisinferError | OSError):
        return str(error)
    for module, kind in (("sqlalchemy.exc", "DBAPIError"), ("sqlite3", "OperationalError")):
        for each in chain:
            if _is_instance(each, module, kind):
                return f"MLflow's database: {str(getattr(each, 'orig', each)).strip().splitlines()[0]}"
    return f"MLflow: {error}" if _is_instance(error, "mlflow.exceptions", "MlflowException") else None


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _is_instance(error: BaseException, module: str, kind: str) -> bool:
    """Without importing the module, from which no error can have come if it is not loaded."""
    return module in sys.modules and isinstance(error, getattr(sys.modules[module], kind))
