"""`attribute`: which baselines or stations a model's accuracy rests on."""

from dataclasses import dataclass, replace
from typing import Any, Unpack, cast, get_args

import numpy as np

from visinfer.analysis.inference import caveats
from visinfer.analysis.origin import dataset_of
from visinfer.diagnostics.attribution import Grouping, equalised, groups_of, importances, masked_errors, squared_errors
from visinfer.diagnostics.held_out import HeldOut
from visinfer.errors import VisinferError
from visinfer.io.location import Pathlike
from visinfer.io.settings import unknown
from visinfer.io.storage import storage
from visinfer.registry.results import log_result
from visinfer.registry.store import using_store
from visinfer.reports.attribution import attribution_files
from visinfer.reports.outputs import result_folder, to_json, write_files
from visinfer.runtime.provenance import fingerprint, stamp
from visinfer.runtime.request import Request, ResourceOptions
from visinfer.stages.load_model import ModelLike, load_model

_METHODS = {"mask": "masked", "keep": "the only one kept", "retrain": "left out of training"}


@dataclass(frozen=True)
class Attribution:
    """Each of `groups` has its `delta_mse` and `error` by target, in model units squared."""

    model: str
    by: str
    method: str
    equalised: bool
    split: str
    noise: str
    coverage: str
    frames: int
    mse: dict[str, float]
    groups: list[dict[str, Any]]
    notes: list[str]
    limits: str
    report: str
    provenance: dict[str, Any]


def attribute(
    model: ModelLike,
    *,
    data: Pathlike | None = None,
    coverage: str | None = None,
    by: str = "baseline",
    method: str = "mask",
    equalise_snr: bool = False,
    out: Pathlike | None = None,
    trust_code: bool = False,
    **resources: Unpack[ResourceOptions],
) -> Attribution:
    """Measure how much the model's error rises without each group of baselines, or each station.

    Args:
        model: NAME, NAME@alias, NAME/version, an MLflow URI, or what `load_model` returned.
        data: Another dataset, or the model's own if that has moved.
        coverage: Part of a coverage's name. By default the one that was searched on.
        by: "baseline" or "station".
        method: "mask" a group, "keep" it alone, or "retrain" without it. Only that trains, and uses a cluster.
        equalise_snr: Give every row the same signal-to-noise ratio.
        out: A folder or URI for the report. By default a new one under VISINFER_HOME/reports.
        trust_code: Let a user's own network run the code that is stored with it.
        **resources: Those of `ResourceOptions`: cpus_per_trial, gpus_per_trial, accelerator, max_gpus, wait_minutes
            and chunk_mb.

    Returns:
        Each group's rise in mean squared error, with its error, and the report's path.

    Example:
        >>> visinfer.attribute("m87", by="station").groups[0]["delta_mse"]["spin"]
    """
    for kind, value, known in (("grouping", by, get_args(Grouping)), ("method", method, _METHODS)):
        if value not in known:
            raise VisinferError(unknown(kind, value, known))
    request = Request.of(resources)
    folder = result_folder(out, "attribute")
    trained, version = load_model(model, trust_code=trust_code)
    dataset = dataset_of(trained, data, same=method == "retrain")
    held_out = HeldOut.of(trained, dataset, coverage, chunk_mb=request.chunk_mb)
    held_out = equalised(held_out) if equalise_snr else held_out
    sampled = held_out.samples.coverage
    groups = groups_of(sampled, cast(Grouping, by))
    if method == "retrain":
        first = replace(trained, packs=trained.packs_for(sampled)[:1])
        held_out = replace(held_out, model=first, allowed=held_out.allowed[:1])
        errors, devices = _retrained_errors(held_out, groups, request)
    else:
        errors, devices = masked_errors(held_out, groups, keep=method == "keep"), ""

    result = Attribution(
        model=str(version),
        by=by,
        method=_METHODS[method],
        equalised=equalise_snr,
        split=held_out.split,
        noise=trained.protocol.noise,
        coverage=held_out.setup.scored_on,
        frames=len(held_out.samples),
        notes=caveats(trained),
        limits=dataset.description.limits,
        report=str(folder / "report.html"),
        provenance={"model": trained.summary(), "dataset": str(dataset.location), "fingerprint": dataset.fingerprint}
        | stamp(),
        **importances(held_out, groups, errors),
    )
    files = attribution_files(result, sampled, groups, result.limits) | {"result.json": to_json(result).encode()}
    write_files(folder, files)
    metrics = {
        f"delta_mse_{name}_group{each['number']:02d}": rise
        for each in result.groups
        for name, rise in each["delta_mse"].items()
    }
    log_result(
        "attribute", version, files, {"by": by, "method": method, "equalise_snr": equalise_snr}, metrics, devices
    )
    return result


def _retrained_errors(
    held_out: HeldOut, groups: dict[str, np.ndarray], request: Request
) -> tuple[dict[str, np.ndarray], str]:
    """The same configuration, seed and folds, trained without each group that the model uses; and the devices."""
    from visinfer.cluster.workspace import workspace
    from visinfer.training.checks import require_trainable
    from visinfer.training.job import Job, devices_of

    model, setup, coverage = held_out.model, held_out.setup, held_out.samples.coverage
    (pack,), usable = model.packs, model.simulator.usable(coverage)
    work = (
        storage() / "work" / "attribute" / fingerprint(setup.fingerprint, list(groups), pack.family.config, pack.seed)
    )
    jobs = {}
    for name, rows in groups.items():
        if usable[rows].any():
            without = tuple(sorted({*model.protocol.without, *coverage.baselines[rows].tolist()}))
            lacking = replace(setup, protocol=setup.protocol.model_copy(update={"without": without}))
            jobs[name] = Job(lacking, pack.family, setup.scored_on, pack.seed, work)
            require_trainable(jobs[name])
    with using_store(writes=False), workspace(work, request, "this attribution") as launcher:
        launcher.train(list(jobs.values()))
        packs, devices = {name: job.pack() for name, job in jobs.items()}, devices_of(jobs.values())
    errors = dict.fromkeys(groups, squared_errors(held_out))
    for name, job in jobs.items():
        retrained = replace(model, packs=[packs[name]], protocol=job.setup.protocol)
        errors[name] = squared_errors(replace(held_out, model=retrained), held_out.samples.without(groups[name]))
    return errors, devices
