"""`evaluate`: accuracy and calibration on frames that the model has not seen."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from visinfer.analysis.inference import caveats
from visinfer.analysis.origin import dataset_of
from visinfer.diagnostics.baselines import baseline_estimates
from visinfer.diagnostics.evaluation import Predictions, figures_of
from visinfer.diagnostics.held_out import HeldOut
from visinfer.errors import VisinferError
from visinfer.io.location import Pathlike
from visinfer.io.storage import storage
from visinfer.registry.results import log_result
from visinfer.registry.store import using_store
from visinfer.reports.evaluation import evaluation_files
from visinfer.reports.outputs import result_folder, to_json, write_files
from visinfer.runtime.provenance import fingerprint, stamp
from visinfer.runtime.request import Request, ResourceOptions
from visinfer.stages.load_model import ModelLike, load_model
from visinfer.tables.setup import Setup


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
    trust_code: bool = False,
    **resources: Unpack[ResourceOptions],
) -> Evaluation:
    """Score a model on frames that the members who answer have not seen.

    Args:
        model: NAME, NAME@alias, NAME/version, an MLflow URI, or what `load_model` returned.
        data: Another dataset, or the model's own if that has moved.
        coverage: Part of a coverage's name. By default the one that was searched on.
        nested: Repeat the search in each outer fold. Only that trains, and uses a cluster.
        trials: For each nested search. By default the sweep's.
        station_phases: Add random station phases.
        baselines: Also score the reference regressors: a constant, ridge regression and a forest.
        out: A folder or URI for the report. By default a new one under VISINFER_HOME/reports.
        trust_code: Let a user's own network run the code that is stored with it.
        **resources: Those of `ResourceOptions`: cpus_per_trial, gpus_per_trial, accelerator, max_gpus, wait_minutes
            and chunk_mb.

    Returns:
        Errors and interval coverage by target, spin and simulation, and the report's path.

    Example:
        >>> visinfer.evaluate("m87").parameters["spin"]["rmse"]
    """
    if (trials is not None and (not nested or trials < 1)) or (nested and station_phases):
        raise VisinferError("--trials, of 1 or more, goes with --nested, and --station-phases does not")
    request = Request.of(resources)
    folder = result_folder(out, "evaluate")
    trained, version = load_model(model, trust_code=trust_code)
    # An inner search may pick any window of the space.
    window = trained.metadata.searched.space.longest_window if nested and trained.family.frames > 1 else None
    held_out = HeldOut.of(trained, dataset_of(trained, data), coverage, window, request.chunk_mb)
    if station_phases:
        held_out = held_out.with_station_phases()
    predictions, devices = _nested(held_out, trials, request) if nested else (Predictions.of(held_out), "")

    notes, excluded = caveats(trained), None
    if held_out.own_frames and (kept_out := HeldOut.excluded(trained, held_out.setup, coverage)):
        if station_phases:
            kept_out = kept_out.with_station_phases()
        excluded = figures_of(Predictions.of(kept_out), trained.targets, {})
    known = np.isin(held_out.simulations, list(trained.frame_hashes)).any()
    searched = known and trained.protocol.split == "simulation" and len(trained.metadata.searched.trials) > 1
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
            training = held_out.setup if held_out.own_frames else _training_setup(held_out)
            estimates = baseline_estimates(held_out, training)
        except VisinferError as error:
            notes.append(f"No baselines: {error}.")

    dataset = held_out.setup.dataset
    result = Evaluation(
        model=str(version),
        kind="nested score" if nested else "search score" if searched else "test score",
        split=held_out.split,
        noise=trained.protocol.noise + (" with station phases" if station_phases else ""),
        coverage=held_out.setup.scored_on,
        excluded=excluded,
        notes=notes,
        limits=dataset.description.limits,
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


def _training_setup(held_out: HeldOut) -> Setup:
    model = held_out.model
    coverage = model.metadata.scored_on if model.family.any_coverage else held_out.samples.coverage.name
    return Setup(
        dataset_of(model, None),
        model.protocol,
        model.targets,
        coverage,
        stored_folds=model.folds,
        chunk_mb=held_out.setup.chunk_mb,
    )


def _nested(held_out: HeldOut, trials: int | None, request: Request) -> tuple[Predictions, str]:
    from visinfer.cluster.workspace import workspace
    from visinfer.search.nested import nested_predictions

    work = (
        storage()
        / "work"
        / "nested"
        / fingerprint(held_out.setup.fingerprint, held_out.model.metadata.searched.model_dump(mode="json"), trials)
    )
    with using_store(writes=False), workspace(work, request, "this nested evaluation") as launcher:
        return nested_predictions(held_out, launcher, work, trials)
