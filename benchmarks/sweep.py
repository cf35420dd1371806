"""Trials per hour against the stock set-up, and a worker's memory over a sweep.

The stock sweep takes long, and each of its trials starts a fresh process, so a few are timed and scaled.
Set STOCK_TRIALS=40 to run them all.
"""

import os

import visinfer
from benchmarks.inputs import scratch
from benchmarks.stock_sweep import stock_sweep
from benchmarks.timing import limit, ratio, seconds
from devkit.inputs import write_yaml
from devkit.services import trial_runs
from visinfer.registry.store import client

TRIALS, EPOCHS, STOCK_TRIALS = 40, 20, int(os.environ.get("STOCK_TRIALS", 4))
SPACE = {
    "epochs": EPOCHS,
    "width": [64, 128],
    "depth": {"low": 2, "high": 4},
    "dropout": {"low": 0, "high": 0.2},
    "learning_rate": {"low": 2e-3, "high": 6e-3, "log": True},
}


def run() -> None:
    with scratch() as folder:
        visinfer.observe("bundled", "eht-2017", folder / "data")
        space = write_yaml(folder / "space.yaml", trials=TRIALS, families={"mlp": SPACE})
        ours_s = seconds(lambda: visinfer.sweep(space, folder / "data", "timed"))
        runs = sorted(trial_runs(client(), "timed"), key=lambda run: int(run.data.tags["trial"]))
        memory_mb = [int(run.data.tags["worker.memory_mb"]) for run in runs]
        for name, part in (("first", memory_mb[:10]), ("last", memory_mb[-10:])):
            limit(f"A worker's greatest memory in the {name} 10 trials", max(part) / 1000, unit="GB")
        stock_s = seconds(lambda: stock_sweep(folder / "data", folder, STOCK_TRIALS, EPOCHS))
        ratio(
            f"Seconds a trial, over {TRIALS} of ours and {STOCK_TRIALS} stock ones",
            stock_s / STOCK_TRIALS,
            ours_s / TRIALS,
            5,
        )
