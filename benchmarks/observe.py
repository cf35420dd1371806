"""The whole `observe` command, against an ehtim loop on all cores and against just reading the files."""

import os
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import h5py
import numpy as np

from benchmarks.inputs import bundled_movies, enlarged, ipole_library, movie_library, nights, scratch
from benchmarks.timing import limit, ratio, seconds
from devkit.inputs import command
from visinfer.simulation.source import load_source
from visinfer.vlbi.ehtim_bridge import quiet_ehtim
from visinfer.vlbi.reading import read_coverage
from visinfer.vlbi.sky import RAD_PER_UAS

FRAMES, COVERAGES, DRAWS, TIMED_FRAMES = 6363, 8, 8, 4
CORES = len(os.sched_getaffinity(0))


def observe_s(*arguments: object) -> float:
    return seconds(lambda: subprocess.run(command("observe", *arguments), check=True, capture_output=True))


def ehtim_frame_s(plans: list[Path]) -> tuple[float, float]:
    """One frame: with a call for each coverage and draw, and with all their baselines joined into one call."""
    tracks = [read_coverage(plan, load_source().pointing) for plan in plans]
    samplings = [np.column_stack([track.u, track.v]) * (1 + draw / 50) for track in tracks for draw in range(DRAWS)]
    frames, times = enlarged(next(bundled_movies())[1][:TIMED_FRAMES], 160), []
    with quiet_ehtim() as ehtim:
        for calls in (samplings, [np.vstack(samplings)]):
            start = time.perf_counter()
            for frame in frames:
                image = ehtim.image.Image(frame.astype(float), 0.5 * RAD_PER_UAS, 12.5, 12.4)
                for uv in calls:
                    image.sample_uv(uv, ttype="fast")
            times.append((time.perf_counter() - start) / TIMED_FRAMES)
    return times[0], times[1]


def read(path: Path) -> None:
    with h5py.File(path) as file:
        file["pol"][()]


def run() -> None:
    with scratch() as folder, ProcessPoolExecutor(CORES, get_context("fork")) as pool:
        plans = nights(folder, COVERAGES)
        looped_s, joined_s = FRAMES / CORES * np.mean(list(pool.map(ehtim_frame_s, [plans] * CORES)), axis=0)
        ours_s = observe_s(movie_library(folder / "movies", 160), "--coverage", *plans, "--out", folder / "a")
        title = f"observe, {FRAMES} frames of 160², {COVERAGES} coverages × {DRAWS} draws"
        ratio(f"{title}, against an ehtim loop (scaled from {TIMED_FRAMES} frames a core)", looped_s, ours_s, 100)
        ratio(f"{title}, against one ehtim call for each frame (likewise)", joined_s, ours_s, 2)

        files = sorted(ipole_library(folder / "ipole", 400, 10, 100).rglob("*.h5"))
        os.sync()
        start_s = observe_s(files[0], "--coverage", plans[0], "--out", folder / "one")
        limit("observe, one ipole file: the start-up of ehtim, Ray and Ray Data", start_s)
        for cached in (True, False):
            evict = (lambda: None) if cached else (lambda: [_evict(path) for path in files])
            evict()
            reading_s = seconds(lambda: list(pool.map(read, files, chunksize=20)))
            evict()
            ours_s = observe_s(folder / "ipole", "--coverage", plans[0], "--out", folder / f"b{cached}")
            where = "in the page cache" if cached else "on disk"
            ratio(
                f"observe, {len(files)} ipole files of 400² {where}, against reading them", reading_s, ours_s, 1 / 1.5
            )
            ratio("The same without the start-up", reading_s, ours_s - start_s, 1 / 1.5)


def _evict(path: Path) -> None:
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
