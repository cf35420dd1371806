"""`reproduce`: the paper's tables and figures, beside the published values."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from visinfer.io.location import Location, Pathlike
from visinfer.library.discovery import find_library
from visinfer.reports.reproduction import Plotted, reproduction_files
from visinfer.runtime.progress import progress
from visinfer.runtime.provenance import fingerprint, stamp
from visinfer.runtime.request import MAX_GPUS, WAIT_MINUTES, Request
from visinfer.search.reproduced import Reproduced
from visinfer.search.reproduction import FULL, QUICK, QUICK_NOTE, Run, plan
from visinfer.search.tasks import train_all
from visinfer.stages.observe import observe
from visinfer.stages.outputs import result_folder, write_files
from visinfer.stages.workspace import workspace
from visinfer.tables.dataset import Dataset
from visinfer.vlbi.reading import ObservationLike, as_list, is_plan, read_observation


@dataclass(frozen=True)
class Reproduction:
    report: str
    files: list[str]
    notes: list[str]
    limits: str


def reproduce(
    libraries: Pathlike | Sequence[Pathlike],
    coverage: ObservationLike | Sequence[ObservationLike],
    out: Pathlike = "reproduction",
    *,
    quick: bool = False,
    pattern: str | None = None,
    cpus_per_trial: int | None = None,
    gpus_per_trial: float | None = None,
    accelerator: str | None = None,
    max_gpus: int = MAX_GPUS,
    wait_minutes: float = WAIT_MINUTES,
) -> Reproduction:
    """Datasets and trained networks stay under `out`, so that a second run goes on where the first stopped."""
    request = Request(cpus_per_trial, gpus_per_trial, accelerator, max_gpus, wait_minutes)
    folder, effort, given = result_folder(out, "reproduce"), QUICK if quick else FULL, as_list(coverage)
    read: list[ObservationLike] = [each if is_plan(each) else read_observation(each) for each in given]
    found = {path: find_library(path, pattern) for path in as_list(libraries)}
    results, datasets = [], []
    with workspace(folder / "work", request, "this reproduction", keep=True) as launcher:
        for path, library in found.items():
            sampled = [os.fspath(each) if is_plan(each) else each.coverage.fingerprint for each in read]
            data = folder / "work" / fingerprint(library.name, sampled, effort.draws)
            observe(path, read, data, draws=effort.draws, pattern=pattern, update=True, wait_minutes=wait_minutes)
            datasets.append(Dataset.open(data))
            results.append(Reproduced(Location.of(path).name, plan(datasets[-1], effort, folder / "work")))
        train_all([job for each in results for job in each.jobs.values()], launcher)

    rows: dict[str, list[dict[str, object]]] = {"table3": [], "table4": [], "table5": []}
    plotted, notes = [], [QUICK_NOTE] if quick else []
    with progress("Tables and figures", len(results)) as advance:
        for result, library, dataset in zip(results, found.values(), datasets, strict=True):
            real = {each.coverage.fingerprint: each for each in read if not is_plan(each)}
            rows["table3"] += result.score_rows(["static", "complex-mlp", "mlp"], 1)
            rows["table5"] += result.estimate_rows(
                {c.name: real[c.fingerprint] for c in dataset.recipe.coverages if c.fingerprint in real}
            )
            scatters = {"figure6": result.spin_scatter(Run("static", "random", "none", result.main))}
            if sequential := result.runs(family="sequential", split="time", noise="none"):
                rows["table4"] += result.score_rows(["sequential"], sequential[0].window)
                scatters["figure9"] = result.spin_scatter(sequential[0])
            else:
                notes.append(f"{result.name}: its series are too short for sequential models.")
            spin = next(iter(result.jobs.values())).study.targets[0]
            plotted.append(
                Plotted(
                    result.name, library, dataset.frames, spin, scatters, result.r2_by_window(), result.attribution()
                )
            )
            advance(1)

    provenance = {
        "quick": quick,
        "datasets": [
            {"library": each.description["library"], "fingerprint": each.fingerprint} | each.description["provenance"]
            for each in datasets
        ],
    }
    provenance |= {"runs": [run._asdict() | job.family.model_dump() for run, job in results[0].jobs.items()]} | stamp()
    limits = " ".join(dict.fromkeys(each.description["limits"] for each in datasets)).strip()
    tables = {name: pd.DataFrame(own) for name, own in rows.items() if own}
    files = reproduction_files(tables, plotted, notes=notes, limits=limits, provenance=provenance)
    write_files(folder, files)
    return Reproduction(str(folder / "report.html"), sorted(files), notes, limits)
