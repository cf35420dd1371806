"""`ensemble`: the best configurations of a sweep, with several seeds each, as one model."""

from dataclasses import dataclass
from typing import Unpack

from visinfer.analysis.assembly import assemble
from visinfer.analysis.inference import caveats
from visinfer.analysis.lineage import Selection
from visinfer.analysis.origin import dataset_of
from visinfer.cluster.workspace import workspace
from visinfer.errors import VisinferError
from visinfer.io.location import Pathlike
from visinfer.io.storage import storage
from visinfer.registry.models import Registration, register
from visinfer.registry.store import Run, experiment_id, using_store
from visinfer.reports.sweep import version_files
from visinfer.runtime.provenance import fingerprint
from visinfer.runtime.request import Request, ResourceOptions
from visinfer.search.ensembles import train_ensemble
from visinfer.search.selection import selected_families, selected_jobs
from visinfer.stages.load_model import load_model
from visinfer.tables.setup import Setup
from visinfer.training.checks import require_storable, require_trainable
from visinfer.training.job import devices_of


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
    trust_code: bool = False,
    **resources: Unpack[ResourceOptions],
) -> Ensembled:
    """Train the best configurations of a sweep with several seeds, and register them as one model.

    Args:
        name: A registered model of that sweep.
        configs: How many of the best configurations.
        seeds: How many seeds for each.
        data: The model's dataset, if that has moved.
        workers: The most at once. By default as many as fit.
        trust_code: Let a user's own network run the code that is stored with it.
        **resources: Those of `ResourceOptions`: cpus_per_trial, gpus_per_trial, accelerator, max_gpus, wait_minutes
            and chunk_mb.

    Returns:
        The configurations, the number of members, and the registered version.

    Example:
        >>> visinfer.ensemble("m87", configs=3, seeds=2).members
    """
    if min(configs, seeds, 1 if workers is None else workers) < 1:
        raise VisinferError("configs, seeds and workers must each be 1 or more")
    request = Request.of(resources)
    model, version = load_model(name, trust_code=trust_code)
    if not version.version:
        raise VisinferError(f"{name}: an ensemble is registered beside its model, so give that by its registered name")
    dataset = dataset_of(model, data, same=True)
    setup = Setup(dataset, model.protocol, model.targets, model.metadata.scored_on)
    selection = Selection(family=model.family.name, configs=configs, seeds=seeds, mixed=True)
    search = model.metadata.searched.model_copy(update={"selection": selection})
    work = storage() / "work" / version.name / fingerprint("ensemble", search.run_id)
    jobs = selected_jobs(search, setup, [each.name for each in dataset.recipe.coverages], work)
    for job in jobs:
        require_trainable(job)
    for job in {job.family: job for job in jobs}.values():
        require_storable(job)

    tags = {"stage": "ensemble", "sweep_run_id": search.run_id, "from_model": version}
    with using_store(), workspace(work, request, "an ensemble of this sweep") as launcher:
        for job in jobs:
            job.adopt(model.packs)
        with Run.create(experiment_id(version.name), f"ensemble of {version}", tags).running() as run:
            run.log_params({"configs": configs, "seeds": seeds, "dataset": dataset.location})
            train_ensemble(jobs, launcher, workers)
            run.set_tags({"device": devices_of(jobs)})
            combined = assemble(launcher.feed.fed(setup), [job.pack() for job in jobs], search)
            run.log_metrics((0, combined.metadata.scores))
            registered = register(combined, version.name, run, version_files(combined), contends=True)
    chosen = [family.config for family in selected_families(search)]
    return Ensembled(chosen, sum(map(len, combined.packs)), run.id, search.run_id, registered, caveats(combined))
