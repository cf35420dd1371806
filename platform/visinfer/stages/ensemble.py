"""`ensemble`: the best configurations of a sweep, with several seeds each, as one model."""

from dataclasses import asdict, dataclass

from visinfer.analysis.assembly import assemble
from visinfer.analysis.inference import caveats
from visinfer.analysis.study import Study
from visinfer.errors import VisinferError
from visinfer.io.location import Pathlike
from visinfer.io.storage import storage
from visinfer.models.families import to_config
from visinfer.registry.models import Registration, register
from visinfer.registry.store import Run, experiment_id, using_store
from visinfer.reports.sweep import version_files
from visinfer.runtime.provenance import fingerprint
from visinfer.runtime.request import MAX_GPUS, WAIT_MINUTES, Request
from visinfer.search.ensembles import train_ensemble
from visinfer.search.fitting import devices_of
from visinfer.search.selection import Selection
from visinfer.search.trial import TrialRecord
from visinfer.stages.tracking import dataset_of, load_model
from visinfer.stages.workspace import workspace


@dataclass(frozen=True)
class Ensembled:
    configs: list[dict[str, object]]
    members: int
    run_id: str
    sweep_run_id: str
    registered: Registration
    notes: list[str]


def ensemble(
    name: str,
    *,
    configs: int = 3,
    seeds: int = 2,
    data: Pathlike | None = None,
    workers: int | None = None,
    cpus_per_trial: int | None = None,
    gpus_per_trial: float | None = None,
    accelerator: str | None = None,
    max_gpus: int = MAX_GPUS,
    wait_minutes: float = WAIT_MINUTES,
) -> Ensembled:
    """Train from the sweep behind the model `name`. `data` is where its dataset is, if that has moved."""
    if min(configs, seeds, 1 if workers is None else workers) < 1:
        raise VisinferError("configs, seeds and workers must each be 1 or more")
    request = Request(cpus_per_trial, gpus_per_trial, accelerator, max_gpus, wait_minutes)
    model, version = load_model(name)
    if not version.version:
        raise VisinferError(f"{name}: an ensemble is registered beside its model, so give that by its registered name")
    dataset, lineage = dataset_of(model, data, same=True), model.about["search"]
    study = Study(dataset, model.protocol, model.targets, model.about["scored_on"])
    selection = Selection(model.family.name, configs, seeds, mixed=True)
    records = [TrialRecord(**trial) for trial in lineage["trials"]]
    work = storage() / "work" / version.name / fingerprint("ensemble", lineage["run_id"])
    jobs = selection.jobs(records, study, [each.name for each in dataset.recipe.coverages], lineage["seed"], work)

    for family in selection.families(records):
        study.require_trainable(family, [each.name for each in dataset.recipe.coverages])

    tags = {"stage": "ensemble", "sweep_run_id": lineage["run_id"], "from_model": version}
    with using_store(), workspace(work, request, "an ensemble of this sweep") as launcher:
        for job in jobs:
            job.adopt(model.packs)
        with Run.create(experiment_id(version.name), f"ensemble of {version}", tags).running() as run:
            run.log_params({"configs": configs, "seeds": seeds, "dataset": dataset.location})
            train_ensemble(jobs, launcher, workers)
            run.set_tags({"device": devices_of(jobs)})
            combined = assemble(
                study, [job.pack() for job in jobs], {"search": lineage | {"selection": asdict(selection)}}
            )
            run.log_metrics((0, combined.about["scores"]))
            registered = register(combined, version.name, run, version_files(combined), contends=True)
    chosen = [to_config(family) for family in selection.families(records)]
    return Ensembled(chosen, sum(map(len, combined.packs)), run.id, lineage["run_id"], registered, caveats(combined))
