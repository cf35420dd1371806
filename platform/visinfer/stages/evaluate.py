"""`evaluate`: accuracy and calibration on frames that the model has not seen."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from visinfer.analysis.baselines import baseline_estimates
from visinfer.analysis.evaluation import Predictions, figures_of
from visinfer.analysis.held_out import HeldOut
from visinfer.analysis.inference import caveats
from visinfer.analysis.study import Study
from visinfer.errors import VisinferError
from visinfer.io.location import Pathlike
from visinfer.io.storage import storage
from visinfer.registry.store import using_store
from visinfer.reports.evaluation import evaluation_files
from visinfer.runtime.provenance import fingerprint, stamp
from visinfer.runtime.request import MAX_GPUS, WAIT_MINUTES, Request
from visinfer.stages.outputs import result_folder, to_json, write_files
from visinfer.stages.tracking import ModelLike, dataset_of, load_model, log_result


@dataclass(frozen=True)
class Evaluation:
    """`kind` is "search score" where these frames also chose the model, else "test score" or "nested score".

    `excluded` holds the same figures for the simulations that the sweep kept out altogether: a clean test score.
    """

    model: str
    kind: str
    split: str
    noise: str
    coverage: str
    frames: int
    parameters: dict[str, Any]
    baselines: dict[str, Any]
    spins: dict[str, Any]
    simulations: dict[str, Any]
    withheld: float | None
    coverage_curve: dict[str, Any] | None
    excluded: dict[str, Any] | None
    notes: list[str]
    limits: str
    report: str
    provenance: dict[str, Any]


def evaluate(
    model: ModelLike,
    *,
    data: Pathlike | None = None,
    coverage: str | None = None,
    nested: bool = False,
    trials: int | None = None,
    station_phases: bool = False,
    baselines: bool = True,
    out: Pathlike | None = None,
    cpus_per_trial: int | None = None,
    gpus_per_trial: float | None = None,
    accelerator: str | None = None,
    max_gpus: int = MAX_GPUS,
    wait_minutes: float = WAIT_MINUTES,
) -> Evaluation:
    """Score the model's own dataset, or `data`. `nested` repeats the search in each outer fold.

    Only `nested` trains, and so uses the cluster and the options for it.
    """
    if (trials is not None and (not nested or trials < 1)) or (nested and station_phases):
        raise VisinferError("--trials, of 1 or more, goes with --nested, and --station-phases does not")
    request = Request(cpus_per_trial, gpus_per_trial, accelerator, max_gpus, wait_minutes)
    folder = result_folder(out, "evaluate")
    trained, version = load_model(model)
    # An inner search may pick any window of the space.
    window = trained.about["search"]["space"]["protocol"]["history"] if nested and trained.family.frames > 1 else None
    held_out = HeldOut.of(trained, dataset_of(trained, data), coverage, window)
    if station_phases:
        held_out = replace(held_out, samples=held_out.samples.with_station_phases())
    predictions, devices = _nested(held_out, trials, request) if nested else (Predictions.of(held_out), "")

    notes, excluded = caveats(trained), None
    if held_out.own_frames and (kept_out := HeldOut.excluded(trained, held_out.study.dataset, coverage)):
        if station_phases:
            kept_out = replace(kept_out, samples=kept_out.samples.with_station_phases())
        excluded = figures_of(Predictions.of(kept_out), trained.targets, {})
    known = np.isin(held_out.simulations, list(trained.frame_hashes)).any()
    searched = known and trained.protocol.split == "simulation" and len(trained.about["search"]["trials"]) > 1
    if searched and not nested:
        notes.append(
            "These simulations also chose the hyperparameters, so the score is optimistic; --nested removes that."
        )
    if held_out.split != "simulation":
        notes.append(
            f"The {held_out.split} split tests on simulations that were trained on, which a real source is not."
        )
    estimates = {}
    if baselines:
        try:
            training = held_out.study if held_out.own_frames else _training_study(held_out)
            estimates = baseline_estimates(held_out, training)
        except VisinferError as error:
            notes.append(f"No baselines: {error}.")

    dataset = held_out.study.dataset
    result = Evaluation(
        model=str(version),
        kind="nested score" if nested else "search score" if searched else "test score",
        split=held_out.split,
        noise=trained.protocol.noise + (" with station phases" if station_phases else ""),
        coverage=held_out.study.scored_on,
        excluded=excluded,
        notes=notes,
        limits=dataset.description["limits"],
        report=str(folder / "report.html"),
        provenance={
            "model": trained.summary(),
            "dataset": str(dataset.location),
            "fingerprint": dataset.fingerprint,
            "nested_trials": trials,
        }
        | stamp(),
        **figures_of(predictions, trained.targets, estimates),
    )
    files = evaluation_files(result, predictions, trained.targets, result.limits) | {
        "result.json": to_json(result).encode()
    }
    write_files(folder, files)
    metrics = {
        f"{key}_{name}": each[key]
        for name, each in result.parameters.items()
        for key in ("rmse", "r2", "coverage", "width")
    }
    params = {key: getattr(result, key) for key in ("kind", "split", "noise", "coverage")} | {
        "dataset": dataset.location
    }
    log_result("evaluate", version, files, params, metrics, devices)
    return result


def _training_study(held_out: HeldOut) -> Study:
    model = held_out.model
    coverage = model.about["scored_on"] if model.family.any_coverage else held_out.samples.coverage.name
    return Study(dataset_of(model, None), model.protocol, model.targets, coverage, stored_folds=model.folds)


def _nested(held_out: HeldOut, trials: int | None, request: Request) -> tuple[Predictions, str]:
    from visinfer.search.nested import nested_predictions
    from visinfer.stages.workspace import workspace

    work = (
        storage() / "work" / "nested" / fingerprint(held_out.study.fingerprint, held_out.model.about["search"], trials)
    )
    with using_store(writes=False), workspace(work, request, "this nested evaluation") as launcher:
        return nested_predictions(held_out, launcher, work, trials)
