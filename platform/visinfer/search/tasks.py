"""Packs trained side by side."""

from collections.abc import Sequence
from dataclasses import replace

from visinfer.analysis.study import Study
from visinfer.cluster.feed import fed_by_ray
from visinfer.cluster.launcher import Launcher
from visinfer.cluster.pool import run_each
from visinfer.runtime.progress import progress
from visinfer.search.fitting import Job, train
from visinfer.tables.dataset import CHUNK_MB


def unfinished(jobs: Sequence[Job], chunk_mb: float = CHUNK_MB) -> list[Job]:
    """The jobs that have no result yet, once each, with their data in the object store."""
    todo = list({job.result: job for job in jobs if not job.result.exists()}.values())

    def tables(job: Job) -> tuple[str, bool, str]:
        return job.study.dataset.fingerprint, job.study.protocol.noise == "realistic", job.study.protocol.stokes

    fed: dict[tuple[str, bool, str], Study] = {}
    for key, study in {tables(job): job.study for job in todo}.items():
        wanted = {job.study.coverages_of(job.family, job.coverage) for job in todo if tables(job) == key}
        fed[key] = fed_by_ray(study, wanted, chunk_mb)
    return [replace(job, study=replace(job.study, source=fed[tables(job)].source)) for job in todo]


def train_all(jobs: Sequence[Job], launcher: Launcher, chunk_mb: float = CHUNK_MB) -> None:
    """In the order given. A training whose worker is lost goes on from its checkpoint."""
    if not (todo := unfinished(jobs, chunk_mb)):
        return
    slot = launcher.slot(len(todo))
    with progress("Training", len(todo)) as advance:
        for _ in run_each(train, todo, slot):
            launcher.require_held()
            advance(1)
