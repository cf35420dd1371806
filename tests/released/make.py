"""Makes `0.1.0.tar.xz`. The archive was made with that release's code, under its names for these modules.

To make a later release's, run this in an empty folder whose path says nothing of the machine.

The archive holds what a user of the release would have: a dataset, a home with one model of each family, mocks and a
report. `outputs.npz` holds each member's raw outputs for the mocks, and `estimates.json` what the release answered.
"""

import tarfile
from pathlib import Path

import numpy as np

import visinfer
from devkit.inputs import small_library, write_yaml
from visinfer.analysis.admission import admit
from visinfer.reports.outputs import to_json
from visinfer.simulation.visibilities import join
from visinfer.vlbi.reading import read_observation

MLP = {"epochs": 20, "width": 8, "depth": 2, "learning_rate": 0.01, "batch_size": 32}
PAPER = {"epochs": 2, "autoencoder_epochs": 1, "resolution": 0.1, "latent": 4, "units": 4}
FAMILIES = {
    "mlp": MLP,
    "any-coverage": MLP | {"head": "histogram"},
    "complex-mlp": MLP | {"spacing_glambda": 0.7},
    "attention": MLP | {"window": 2, "heads": 2},
    "static": PAPER | {"filters": 4},
    "sequential": PAPER | {"window": 2, "pretraining_epochs": 1},
}
MODELS = {name: f"old@best-{name}" for name in FAMILIES} | {"polarised": "polarised"}
MOCKS = ["mock-000.uvfits", "mock-001.uvfits"]
SPINS = {"Sa-0.94": -0.94, "Sa-0.5": -0.5, "Sa+0.5": 0.5, "Sa+0.94": 0.94}
PLAN = {"stations": ["AA", "AZ", "JC", "LM", "PV"], "mjd": 57853, "frequency_ghz": 229.07}
PLAN |= {"start_h": 2, "stop_h": 7, "cadence_s": 2700, "integration_s": 240}


def raw_outputs(model, files):
    """(members, targets, numbers), before any head, averaging or calibration."""
    admitted = [admit(model, read_observation(file), allow_uncalibrated=False) for file in files[: model.family.frames]]
    (pack,), everyone = model.packs, slice(None)
    track = pack.family.track(admitted[0].coverage, model.simulator, pack.anchors)
    features = pack.family.features(join([each.visibilities for each in admitted]), track)
    return pack.family.outputs(pack._net(everyone), pack.encode(features, everyone)[:, None], model.targets)[:, 0]


if __name__ == "__main__":
    library, plan = small_library(Path("library"), SPINS, frames=9), write_yaml(Path("plan.yaml"), **PLAN)
    visinfer.observe(library, plan, "data", draws=1, stokes="IQU")
    visinfer.mock(library, plan, "mock.uvfits", labels={"spin": 0.5, "r_high": 20}, epochs=2, stokes="IQU")
    visinfer.sweep(write_yaml(Path("all.yaml"), families=FAMILIES), "data", "old")
    visinfer.sweep(write_yaml(Path("polarised.yaml"), stokes="IQU", families={"mlp": MLP}), "data", "polarised")
    visinfer.infer("old@best-mlp", MOCKS, out="report")

    models = {name: visinfer.load_model(reference) for name, reference in MODELS.items()}
    np.savez("outputs.npz", **{name: raw_outputs(model, MOCKS) for name, (model, _) in models.items()})
    found = {name: visinfer.infer(each, MOCKS[: each[0].family.frames]) for name, each in models.items()}
    Path("estimates.json").write_text(to_json({name: each.observations[0] for name, each in found.items()}))
    with tarfile.open("0.1.0.tar.xz", "w:xz") as archive:
        for name in ("data", "visinfer-home", "report", "outputs.npz", "estimates.json", *MOCKS):
            archive.add(name, filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False))
