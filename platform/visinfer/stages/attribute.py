"""`attribute`: which baselines or stations a model's accuracy rests on."""

from dataclasses import dataclass, replace
from typing import Any, cast, get_args

import numpy as np

from visinfer.analysis.attribution import Grouping, equalised, groups_of, importances, masked_errors, squared_errors
from visinfer.analysis.held_out import HeldOut
from visinfer.analysis.inference import caveats
from visinfer.errors import VisinferError
from visinfer.io.location import Pathlike
from visinfer.io.settings import unknown
from visinfer.io.storage import storage
from visinfer.models.families import to_config
from visinfer.registry.store import using_store
from visinfer.reports.attribution import attribution_files
from visinfer.runtime.provenance import fingerprint, stamp
from visinfer.runtime.request import MAX_GPUS, WAIT_MINUTES, Request
from visinfer.stages.outputs import result_folder, to_json, write_files
from visinfer.stages.tracking import ModelLike, dataset_of, load_model, log_result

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
    cpus_per_trial: int | None = None,
    gpus_per_trial: float | None = None,
    accelerator: str | None = None,
    max_gpus: int = MAX_GPUS,
    wait_minutes: float = WAIT_MINUTES,
) -> Attribution:
    """`by` is "baseline" or "station". `method` is "mask", "keep" (mask all the others) or "retrain".

    Only "retrain" trains, and so uses the cluster and the options for it.
    """
    for kind, value, known in (("grouping", by, get_args(Grouping)), ("method", method, _METHODS)):
        if value not in known:
            raise VisinferError(unknown(kind, value, known))
    request = Request(cpus_per_trial, gpus_per_trial, accelerator, max_gpus, wait_minutes)
    folder = result_folder(out, "attribute")
    trained, version = load_model(model)
    dataset = dataset_of(trained, data, same=method == "retrain")
    held_out = HeldOut.of(trained, dataset, coverage)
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
        coverage=held_out.study.scored_on,
        frames=len(held_out.samples),
        notes=caveats(trained),
        limits=dataset.description["limits"],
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
    from visinfer.search.fitting import Job, devices_of
    from visinfer.search.tasks import train_all
    from visinfer.stages.workspace import workspace

    model, study, coverage = held_out.model, held_out.study, held_out.samples.coverage
    (pack,), usable = model.packs, model.instrument.usable(coverage)
    work = (
        storage()
        / "work"
        / "attribute"
        / fingerprint(study.fingerprint, list(groups), to_config(pack.family), pack.seed)
    )
    jobs = {}
    for name, rows in groups.items():
        if usable[rows].any():
            without = tuple(sorted({*model.protocol.without, *coverage.baselines[rows].tolist()}))
            lacking = replace(study, protocol=study.protocol.model_copy(update={"without": without}))
            lacking.require_trainable(pack.family, [study.scored_on])
            jobs[name] = Job(lacking, pack.family, study.scored_on, pack.seed, work)
    with using_store(writes=False), workspace(work, request, "this attribution") as launcher:
        train_all(list(jobs.values()), launcher)
        packs, devices = {name: job.pack() for name, job in jobs.items()}, devices_of(jobs.values())
    errors = dict.fromkeys(groups, squared_errors(held_out))
    for name, job in jobs.items():
        retrained = replace(model, packs=[packs[name]], protocol=job.study.protocol)
        errors[name] = squared_errors(replace(held_out, model=retrained), held_out.samples.without(groups[name]))
    return errors, devices
