"""`reproduce`: the paper's tables and figures, beside the published values."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack

import pandas as pd

from visinfer.cluster.workspace import workspace
from visinfer.io.location import Location, Pathlike
from visinfer.library.discovery import find_library
from visinfer.paper.report import Plotted, reproduction_files
from visinfer.paper.tables import Reproduced
from visinfer.paper.trainings import FULL, QUICK, QUICK_NOTE, Training, plan
from visinfer.reports.outputs import result_folder, write_files
from visinfer.runtime.progress import progress
from visinfer.runtime.provenance import fingerprint, stamp
from visinfer.runtime.request import Request, ResourceOptions
from visinfer.stages.observe import observe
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
    **resources: Unpack[ResourceOptions],
) -> Reproduction:
    """Make the paper's tables and figures, beside the published values.

    Args:
        libraries: One or several, each as for `observe`.
        coverage: Observations, YAML schedules, or "eht-2017".
        out: Datasets and networks stay here too, so that a second run goes on where the first stopped.
        quick: Shorten the training, and say how.
        pattern: Labels in paths, as in "a{spin}/Rh{r_high}/*.h5", or "m87-2020", "sgra" or "koral".
        **resources: Those of `ResourceOptions`: cpus_per_trial, gpus_per_trial, accelerator, max_gpus, wait_minutes
            and chunk_mb.

    Returns:
        The report's path, and the files beside it.

    Example:
        >>> visinfer.reproduce("bundled", "eht-2017", quick=True).report
    """
    request = Request.of(resources)
    folder, effort, given = result_folder(out, "reproduce"), QUICK if quick else FULL, as_list(coverage)
    read: list[ObservationLike] = [each if is_plan(each) else read_observation(each) for each in given]
    found = {path: find_library(path, pattern) for path in as_list(libraries)}
    results, datasets = [], []
    with workspace(folder / "work", request, "this reproduction", keep=True) as launcher:
        for path, library in found.items():
            sampled = [os.fspath(each) if is_plan(each) else each.coverage.fingerprint for each in read]
            data = folder / "work" / fingerprint(library.name, sampled, effort.draws)
            observe(
                path, read, data, draws=effort.draws, pattern=pattern, update=True, wait_minutes=request.wait_minutes
            )
            datasets.append(Dataset.open(data))
            results.append(Reproduced(Location.of(path).name, plan(datasets[-1], effort, folder / "work")))
        launcher.train([job for each in results for job in each.jobs.values()])

    rows: dict[str, list[dict[str, object]]] = {"table3": [], "table4": [], "table5": []}
    plotted, notes = [], [QUICK_NOTE] if quick else []
    with progress("Tables and figures", len(results)) as advance:
        for result, library, dataset in zip(results, found.values(), datasets, strict=True):
            real = {each.coverage.fingerprint: each for each in read if not is_plan(each)}
            rows["table3"] += result.score_rows(["static", "complex-mlp", "mlp"], 1)
            rows["table5"] += result.estimate_rows(
                {c.name: real[c.fingerprint] for c in dataset.recipe.coverages if c.fingerprint in real}
            )
            scatters = {"figure6": result.spin_scatter(Training("static", "random", "none", result.main))}
            if sequential := result.runs(family="sequential", split="time", noise="none"):
                rows["table4"] += result.score_rows(["sequential"], sequential[0].window)
                scatters["figure9"] = result.spin_scatter(sequential[0])
            else:
                notes.append(f"{result.name}: its series are too short for sequential models.")
            spin = next(iter(result.jobs.values())).setup.targets[0]
            plotted.append(
                Plotted(
                    result.name, library, dataset.frames, spin, scatters, result.r2_by_window(), result.attribution()
                )
            )
            advance(1)

    provenance = {
        "quick": quick,
        "datasets": [
            {"library": each.description.library, "fingerprint": each.fingerprint} | each.description.provenance
            for each in datasets
        ],
    }
    provenance |= {"runs": [run._asdict() | job.family.model_dump() for run, job in results[0].jobs.items()]} | stamp()
    limits = " ".join(dict.fromkeys(each.description.limits for each in datasets)).strip()
    tables = {name: pd.DataFrame(own) for name, own in rows.items() if own}
    files = reproduction_files(tables, plotted, notes=notes, limits=limits, provenance=provenance)
    write_files(folder, files)
    return Reproduction(str(folder / "report.html"), sorted(files), notes, limits)
