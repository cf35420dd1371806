"""`sweep`: search a space, and register the best of each family."""

import uuid
from collections import Counter
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from fnmatch import fnmatch
from typing import Any

from visinfer.analysis.assembly import assemble
from visinfer.analysis.inference import caveats
from visinfer.analysis.study import Study
from visinfer.errors import VisinferError
from visinfer.io.location import Location, Pathlike
from visinfer.io.storage import storage
from visinfer.registry.models import Registration, register
from visinfer.registry.store import check_name, using_store
from visinfer.registry.sweeps import SweepLog
from visinfer.reports.sweep import sweep_files, version_files
from visinfer.runtime.environment import is_requeued, slurm_job
from visinfer.runtime.interruption import go_on_with
from visinfer.runtime.progress import say
from visinfer.runtime.provenance import fingerprint
from visinfer.runtime.request import MAX_GPUS, WAIT_MINUTES, Request
from visinfer.search.fitting import devices_of
from visinfer.search.selection import Selection, fed_for_search, winners
from visinfer.search.space import Space, load_space
from visinfer.search.tasks import train_all
from visinfer.search.trial import TrialRecord, ranked
from visinfer.search.tuning import search
from visinfer.stages.workspace import workspace
from visinfer.tables.dataset import CHUNK_MB, Dataset

_STARTED = "run_id"


@dataclass(frozen=True)
class Swept:
    """`registered` starts with the model that contends for champion. Its scores are search scores, and optimistic."""

    name: str
    run_id: str
    split: str
    noise: str
    scored_on: str
    leaderboard: list[dict[str, Any]]
    registered: list[Registration]
    notes: list[str]
    limits: str


def sweep(
    space: Pathlike,
    data: Pathlike,
    name: str,
    *,
    trials: int | None = None,
    search_coverage: str | None = None,
    noise: str | None = None,
    split: str | None = None,
    exclude: list[str] | None = None,
    seed: int = 0,
    resume: bool = False,
    promote: bool = False,
    cpus_per_trial: int | None = None,
    gpus_per_trial: float | None = None,
    accelerator: str | None = None,
    max_gpus: int = MAX_GPUS,
    wait_minutes: float = WAIT_MINUTES,
    chunk_mb: float = CHUNK_MB,
) -> Swept:
    """Search on one coverage, by default the fullest, and train the winner for each. `exclude` names simulations."""
    check_name(name)
    request = Request(cpus_per_trial, gpus_per_trial, accelerator, max_gpus, wait_minutes)
    if seed < 0 or chunk_mb <= 0:
        raise VisinferError(f"needs a seed of 0 or more and a positive chunk size, got {seed} and {chunk_mb}")
    dataset = Dataset.open(data)
    searched = load_space(space, default_noise=dataset.recipe.noise, trials=trials, noise=noise, split=split)
    merged = dataset.description["merged"]
    protocol = searched.protocol.excluding([merged.get(each, each) for each in exclude or []], dataset.frames)
    searched = searched.model_copy(
        update={"protocol": protocol, "trials": trials or int(min(searched.trials, searched.size))}
    )
    study = Study(dataset, protocol, protocol.find_targets(dataset.frames), dataset.coverage_name(search_coverage))
    coverages = [each.name for each in dataset.recipe.coverages]
    for search_score in (True, False):
        study.scored(search=search_score)
    for family in searched.longest():
        study.require_trainable(family, coverages)
    settings = fingerprint(study.fingerprint, searched.model_dump(exclude={"trials"}), seed)
    work = _work_folder(storage() / "work" / name / settings, searched, resume=resume)

    with using_store(), workspace(work, request, "this sweep") as launcher:
        slot = launcher.slot(searched.trials)
        params = {"space": searched.name, "dataset": dataset.location, "scored_on": study.scored_on, "seed": seed}
        log = SweepLog(name, f"sweep {searched.name}", work.name, params | protocol.model_dump())
        (work / _STARTED).write(log.run.id.encode())
        go_on_with("--resume")

        def listen(record: TrialRecord, report: dict[str, Any] | None) -> None:
            launcher.require_held()
            _log_trial(log, record, report)

        with log.running():
            # Storage that cannot take the models shows itself now, and not after the search.
            log.run.log_files({"space.json": searched.model_dump_json(indent=2).encode()})
            fed = fed_for_search(study, searched, chunk_mb)
            records = search(fed, searched, slot, work, seed, listen)
            leaderboard = _leaderboard(records)
            jobs = {each: each.jobs(records, study, coverages, seed, work) for each in map(Selection, winners(records))}
            every = [job for own in jobs.values() for job in own]
            train_all(every, launcher, chunk_mb)
            log.run.set_tags({"device": devices_of(every)})
            registered: list[Registration] = []
            notes: list[str] = []
            for selection, own in jobs.items():
                lineage = {"run_id": log.run.id, "space": searched.model_dump(mode="json"), "seed": seed}
                lineage |= {"selection": asdict(selection), "trials": [asdict(record) for record in records]}
                model = assemble(study, [job.pack() for job in own], {"search": lineage})
                notes = notes if registered else caveats(model)
                registered.append(
                    register(model, name, log.run, version_files(model), contends=not registered, promote=promote)
                )
            log.run.log_metrics((0, registered[0].scores))
            log.run.log_files(sweep_files(leaderboard))
    return Swept(
        name,
        log.run.id,
        protocol.split,
        protocol.noise,
        study.scored_on,
        leaderboard,
        registered,
        notes,
        dataset.description["limits"],
    )


def _work_folder(parent: Location, space: Space, *, resume: bool) -> Location:
    """A new one, or that of the latest unfinished sweep with these settings. Its name identifies the sweep.

    A Slurm job that has been requeued goes on with its own sweep, if it had begun one.
    """
    job = f"-slurm{slurm_job()}" if slurm_job() else ""
    files = list(parent.files())
    trials = Counter(name.partition("/")[0] for name in files if fnmatch(name, "*/journal/*.json"))
    begun = {*trials, *(name.partition("/")[0] for name in files if name.endswith(f"/{_STARTED}"))}
    unfinished = [name for name in begun if resume or (job and is_requeued() and name.endswith(job))]
    if not unfinished and resume:
        raise VisinferError(
            f"no unfinished sweep in {storage()} has this name, data, space and seed; set VISINFER_HOME and "
            "VISINFER_STORAGE as they were, or start anew without --resume"
        )
    if not unfinished:
        if begun:
            say("A sweep with these settings is running or unfinished. This starts another; --resume goes on with it.")
        return parent / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:8]}{job}"
    if (count := trials[max(unfinished)]) > space.trials:
        raise VisinferError(f"the unfinished sweep has started {count} trials already; ask for at least that many")
    return parent / max(unfinished)


def _log_trial(log: SweepLog, record: TrialRecord, report: dict[str, Any] | None) -> None:
    if report:
        log.report(record.number, report)
        return
    log.start_trial(record.number, record.settings)
    if record.status != "running":
        log.end_trial(record.number, record.status, record.error)


def _leaderboard(records: list[TrialRecord]) -> list[dict[str, Any]]:
    order = ranked(records) + [record for record in records if record.status == "failed"]
    return [{"trial": r.number, "status": r.status, **r.scores, **r.config, "error": r.error} for r in order]
