"""Libraries and coverages for the benchmarks, made from the bundled ones."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from devkit.inputs import write_ipole, write_manifest, write_movie, write_yaml
from visinfer.library.discovery import find_library


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder that is also `VISINFER_HOME`."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["VISINFER_HOME"] = f"{folder}/home"
        yield Path(folder)


def enlarged(frames: np.ndarray, pixels: int) -> np.ndarray:
    factor = pixels // frames.shape[-1]
    return frames.repeat(factor, axis=-1).repeat(factor, axis=-2) / factor**2


def bundled_movies() -> Iterator[tuple[dict, np.ndarray]]:
    for entry in find_library("bundled").entries:
        with h5py.File(entry.content.path) as file:
            yield entry.labels, file["I"][()]


def movie_library(folder: Path, pixels: int, copies: int = 1) -> Path:
    """The bundled frames on a finer grid. Copies count as further series."""
    rows = []
    for labels, frames in bundled_movies():
        for copy in range(copies):
            path = write_movie(folder / f"{len(rows)}.hdf5", enlarged(frames, pixels), pixel_uas=80 / pixels)
            rows.append({"path": path.name, "series": copy} | labels)
    return write_manifest(folder, rows)


def ipole_library(folder: Path, pixels: int, series: int, frames: int) -> Path:
    """One file for each frame, labelled by its header alone."""
    for number, (labels, movie) in zip(range(series), bundled_movies(), strict=False):
        movie = (
            enlarged(movie, pixels)
            if pixels >= 40
            else movie.reshape(-1, pixels, 40 // pixels, pixels, 40 // pixels).sum(axis=(2, 4))
        )
        for frame in range(frames):
            own = {"spin": labels["spin"], "r_high": labels["r_high"], "time_m": 10.0 * frame}
            changes = {"header/camera/thetacam": labels["inclination_deg"]}
            write_ipole(folder / str(number) / f"{frame}.h5", movie[frame % len(movie), None], changes=changes, **own)
    return folder


def nights(folder: Path, count: int) -> list[Path]:
    """Schedules of about 200 rows each, as the 2017 files have."""
    fixed = {
        "stations": ["AA", "AP", "AZ", "JC", "SM", "LM", "PV"],
        "stop_h": 7.8,
        "cadence_s": 1740,
        "integration_s": 240,
    }
    return [
        write_yaml(
            folder / f"night-{n}.yaml", mjd=57848 + n // 2, frequency_ghz=227.07 + 2 * (n % 2), start_h=0.9, **fixed
        )
        for n in range(count)
    ]
