"""A SQLite store that has been moved or copied. MLflow records where artifacts are as absolute paths."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

_FOLDER = "artifacts"
_COLUMNS = (
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
    ("experiments", "artifact_location"),
)
# The experiments that visinfer made, and not the user's own.
_OURS = """
SELECT DISTINCT artifact_location FROM experiments JOIN runs USING (experiment_id) JOIN tags USING (run_uuid)
WHERE key = 'stage' AND value IN ('sweep', 'ensemble', 'infer', 'evaluate', 'attribute', 'doctor')
"""


def recorded(path: Path) -> str:
    """MLflow reads a path as a URI, in which these signs mean something."""
    return path.as_uri() if set("%?#") & set(str(path)) else str(path)


def path_of(location: str) -> Path | None:
    """Of a place that MLflow has recorded, if it is local."""
    return Path(unquote(location.removeprefix("file://"))) if location.startswith(("/", "file:")) else None


def moves(database: Path) -> dict[str, Path]:
    """From each experiment's recorded folder, where that is not beside the database, to the one that is."""
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
        folders = {location: old for (location,) in connection.execute(_OURS) if (old := path_of(location))}
    here = {location: database.parent / _FOLDER / old.name for location, old in folders.items()}
    return {
        location: here[location]
        for location, old in folders.items()
        if old.parent.name == _FOLDER and old.resolve() != here[location].resolve()
    }


def relocate(database: Path) -> None:
    """Afterwards the store reads and writes only its own folder. Runs that are elsewhere alone are copied into it."""
    for location, folder in moves(database).items():
        old = path_of(location)
        for run in old.iterdir() if old and old.is_dir() else ():
            if not (folder / run.name).exists() and _has_run(database, run.name):
                shutil.copytree(run, folder / f"{run.name}.part", dirs_exist_ok=True).rename(folder / run.name)
        with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
            for table, column in _COLUMNS:
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                    {"old": location, "new": recorded(folder)},
                )


def where_now(source: str, database: Path) -> str:
    """A recorded path in a store that is read-only, and so cannot be relocated."""
    for location, folder in moves(database).items():
        if source.startswith(f"{location}/"):
            return recorded(folder) + source.removeprefix(location)
    return source


def _has_run(database: Path, run: str) -> bool:
    with closing(sqlite3.connect(database)) as connection:
        return bool(connection.execute("SELECT 1 FROM runs WHERE run_uuid = ?", [run]).fetchone())
