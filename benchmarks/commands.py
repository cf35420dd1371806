"""Each command as users call it, from the command line and from Python."""

import subprocess
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np
import psutil

import visinfer
from benchmarks.inputs import nights, scratch
from benchmarks.timing import limit, seconds
from devkit.inputs import command, write_yaml
from visinfer.cluster.slurm import free_port
from visinfer.paper.published import SANE_SPINS
from visinfer.vlbi.reading import read_observation


def memory_gb(pid: int) -> float:
    """Of a process and its children, with shared pages counted once."""
    total = 0
    with suppress(psutil.Error):
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total / 1e9


def watched(*arguments: object) -> tuple[float, float]:
    """A command's seconds and peak gigabytes."""
    start, peak_gb = time.perf_counter(), 0.0
    with subprocess.Popen(command(*arguments), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(2)
            peak_gb = max(peak_gb, memory_gb(process.pid))
    if process.returncode:
        raise RuntimeError(f"{arguments} failed")
    return time.perf_counter() - start, peak_gb


def cli_s(*arguments: object, repeats: int = 1) -> float:
    return seconds(lambda: subprocess.run(command(*arguments), check=True, capture_output=True), repeats)


def run() -> None:
    limit("--help", cli_s("--help", repeats=5), 0.3)
    with scratch() as folder:
        demo_s, demo_gb = watched("demo")
        limit("demo", demo_s, 120)
        limit("demo, peak memory", demo_gb, 8, "GB")
        limit("ensemble of the demo's 3 best configurations × 2 seeds", cli_s("ensemble", "demo"))
        limit("evaluate, 5,656 frames, with baselines", cli_s("evaluate", "demo/1"))

        plans = nights(folder, 8)
        visinfer.observe("bundled", plans, folder / "data", draws=2)
        # Inference takes as long whatever the number of epochs trained.
        visinfer.sweep(
            write_yaml(folder / "s.yaml", only={"spin": list(SANE_SPINS)}, families={"mlp": {"epochs": 2}}),
            folder / "data",
            "m",
        )
        files = [visinfer.mock("bundled", plan, folder / f"{plan.stem}.uvfits").files[0] for plan in plans]
        limit("infer, 8 files, cold start, with the report", cli_s("infer", "m", *files, repeats=3), 7)
        limit("infer, 8 files, cold start, --no-report", cli_s("infer", "m", *files, "--no-report", repeats=3), 7)

        model, rng, many = visinfer.load_model("m"), np.random.default_rng(0), []
        for observation in [read_observation(file) for file in files] * 125:
            rows = rng.random(len(observation.coverage)) > 0.05
            many.append(
                replace(
                    observation,
                    coverage=observation.coverage.select(rows),
                    visibilities=observation.visibilities[:, rows],
                )
            )
        limit(
            "infer, 1,000 observations with different flags, from Python",
            seconds(lambda: visinfer.infer(model, many)),
            2,
        )
        limit(
            "attribute, 11 groups on 3,535 frames, after loading, with the report",
            seconds(lambda: visinfer.attribute(model), 3),
            3,
        )

        start = time.perf_counter()
        with subprocess.Popen(command("ui", "--port", free_port()), stdout=subprocess.PIPE) as server:
            server.stdout.readline()
            limit("ui, until it serves", time.perf_counter() - start, 15)
            limit("ui, memory", memory_gb(server.pid), 1, "GB")
            server.terminate()
