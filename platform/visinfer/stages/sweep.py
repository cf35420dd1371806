"""`sweep`: search a space, and register the best of each family."""

import uuid
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatch
from typing import Any, Unpack

from visinfer.analysis.assembly import assemble
from visinfer.analysis.inference import caveats
from visinfer.analysis.lineage import Search, Selection, Space, TrialRecord
from visinfer.cluster.workspace import workspace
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
from visinfer.runtime.request import Request, ResourceOptions
from visinfer.search.selection import ranked, selected_jobs, winners
from visinfer.search.space import SpaceLike, load_space
from visinfer.search.tuning import search
from visinfer.tables.dataset import Dataset
from visinfer.tables.setup import Setup
from visinfer.training.checks import require_storable, require_trainable
from visinfer.training.fitting import Report
from visinfer.training.job import Job, devices_of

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
    space: SpaceLike,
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
    **resources: Unpack[ResourceOptions],
) -> Swept:
    """Search on one coverage, train the best of each family for every coverage, and register them.

    Args:
        space: A YAML file, the name of a built-in space, or a dictionary like such a file.
        data: A dataset from `observe`.
        name: The name to register the models under.
        trials: In place of the space's number.
        search_coverage: Part of a coverage's name. By default the fullest.
        noise: "realistic", "thermal" or "none", in place of the space's.
        split: "simulation", "random" or "time", in place of the space's.
        exclude: Simulations to keep out altogether.
        seed: Of every random choice.
        resume: Go on with the latest unfinished sweep of these settings.
        promote: Make the winner champion, whatever its score.
        **resources: Those of `ResourceOptions`: cpus_per_trial, gpus_per_trial, accelerator, max_gpus, wait_minutes
            and chunk_mb.

    Returns:
        The leaderboard, best first, and the registered versions.

    Example:
        >>> visinfer.sweep({"families": {"mlp": {"width": [64, 128]}}}, "data", "m87").registered[0].version
    """
    check_name(name)
    request = Request.of(resources)
    if seed < 0:
        raise VisinferError(f"needs a seed of 0 or more, got {seed}")
    dataset = Dataset.open(data)
    searched = load_space(space, default_noise=dataset.recipe.noise, trials=trials, noise=noise, split=split)
    merged = dataset.description.merged
    protocol = searched.protocol.excluding([merged.get(each, each) for each in exclude or []], dataset.frames)
    searched = searched.model_copy(
        update={"protocol": protocol, "trials": trials or int(min(searched.trials, searched.size))}
    )
    setup = Setup(dataset, protocol, protocol.find_targets(dataset.frames), dataset.coverage_name(search_coverage))
    coverages = [each.name for each in dataset.recipe.coverages]
    for search_score in (True, False):
        setup.scored(search=search_score)
    for family in searched.longest():
        for coverage in coverages:
            require_trainable(Job(setup, family, coverage, seed, storage()))
        require_storable(Job(setup, family, setup.scored_on, seed, storage()))
    settings = fingerprint(setup.fingerprint, searched.model_dump(exclude={"trials"}), seed)
    work = _work_folder(storage() / "work" / name / settings, searched, resume=resume)

    with using_store(), workspace(work, request, "this sweep") as launcher:
        launcher.slot(searched.trials)  # a request that no node can meet fails before any run is made
        params = {"space": searched.name, "dataset": dataset.location, "scored_on": setup.scored_on, "seed": seed}
        log = SweepLog(name, f"sweep {searched.name}", work.name, params | protocol.model_dump())
        (work / _STARTED).write(log.run.id.encode())
        go_on_with("--resume")

        def listen(record: TrialRecord, report: Report | None) -> None:
            launcher.require_held()
            _log_trial(log, searched, record, report)

        with log.running():
            # Storage that cannot take the models shows itself now, and not after the search.
            log.run.log_files({"space.json": searched.model_dump_json(indent=2).encode()})
            records = search(setup, searched, launcher, work, seed, listen)
            leaderboard = _leaderboard(records)
            searches = [
                Search(run_id=log.run.id, space=searched, seed=seed, selection=Selection(family=family), trials=records)
                for family in winners(searched, records)
            ]
            jobs = [selected_jobs(each, setup, coverages, work) for each in searches]
            every = [job for own in jobs for job in own]
            launcher.train(every)
            log.run.set_tags({"device": devices_of(every)})
            registered: list[Registration] = []
            notes: list[str] = []
            fed = launcher.feed.fed(setup)
            for each, own in zip(searches, jobs, strict=True):
                model = assemble(fed, [job.pack() for job in own], each)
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
        setup.scored_on,
        leaderboard,
        registered,
        notes,
        dataset.description.limits,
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


def _log_trial(log: SweepLog, space: Space, record: TrialRecord, report: Report | None) -> None:
    if report:
        log.report(record.number, report)
        return
    try:
        log.start_trial(record.number, space.family(record.config).config)
    except VisinferError:  # the trial reports what is wrong with it
        log.start_trial(record.number, record.config)
    if record.status != "running":
        log.end_trial(record.number, record.status, record.error)


def _leaderboard(records: list[TrialRecord]) -> list[dict[str, Any]]:
    order = ranked(records) + [record for record in records if record.status == "failed"]
    return [{"trial": r.number, "status": r.status, **r.scores, **r.config, "error": r.error} for r in order]
