"""`observe`: a library's frames, as clean visibilities on the given coverages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from visinfer.cluster.observing import observe_blocks
from visinfer.errors import VisinferError
from visinfer.io.location import Pathlike
from visinfer.io.storage import lasting
from visinfer.library.discovery import LibraryLike, find_library
from visinfer.library.frames import contradictions
from visinfer.runtime.request import WAIT_MINUTES, Request
from visinfer.simulation.source import load_source
from visinfer.tables.building import Builder
from visinfer.tables.dataset import Dataset
from visinfer.tables.layout import DESCRIPTION
from visinfer.tables.options import make_recipe
from visinfer.vlbi.planning import random_tracks as plan_random_tracks
from visinfer.vlbi.reading import ObservationLike, as_list

MAX_DRAWS, MAX_TRACKS = 256, 1000


@dataclass(frozen=True)
class Observed:
    """`field` is what every frame was cut to, where the library's fields of view differ."""

    dataset: str
    frames: int
    simulations: int
    coverages: dict[str, int]
    random_tracks: int
    draws: int
    stokes: str
    files_observed: int
    field: str | None
    notes: list[str]
    skipped: list[str]
    limits: str


def observe(
    library: LibraryLike,
    coverage: ObservationLike | Sequence[ObservationLike],
    out: Pathlike,
    *,
    draws: int = 8,
    stokes: str = "I",
    noise: str = "realistic",
    random_tracks: int = 0,
    seed: int = 0,
    source: Pathlike | None = None,
    pattern: str | None = None,
    solution: str | None = None,
    skip_bad: bool = False,
    update: bool = False,
    overwrite: bool = False,
    wait_minutes: float = WAIT_MINUTES,
) -> Observed:
    """Write a library's clean visibilities as a dataset. An interrupted run goes on when it is repeated.

    Args:
        library: A folder, a manifest, an image file, "bundled", or pairs of an ehtim Image or Movie and its labels.
        coverage: Observations, YAML schedules, or "eht-2017".
        out: The dataset's folder or URI.
        draws: Of the source's angle and size, for each series.
        stokes: "I", "IQU" or "IQUV".
        noise: The default of sweeps on this dataset.
        random_tracks: Further planned tracks, for a model that takes any coverage.
        seed: Of every random choice.
        source: A YAML file that changes M87*'s settings.
        pattern: Labels in paths, as in "a{spin}/Rh{r_high}/*.h5", or "m87-2020", "sgra" or "koral".
        solution: ipole's "pol" or "unpol" image. By default pol, where there is one.
        skip_bad: Leave out the files that cannot be read, and list them.
        update: Add new and changed files to an existing dataset.
        overwrite: Replace an existing dataset.
        wait_minutes: Give up when no node has been available for this long.

    Returns:
        What the dataset holds, and what was skipped, cut or merged.

    Example:
        >>> visinfer.observe("bundled", "eht-2017", "data").frames
    """
    if not (1 <= draws <= MAX_DRAWS and 0 <= random_tracks <= MAX_TRACKS and seed >= 0):
        raise VisinferError(f"needs 1 to {MAX_DRAWS} draws, up to {MAX_TRACKS} random tracks and a seed of 0 or more")
    request = Request(cpus=1, gpus=0, wait_minutes=wait_minutes)
    location = lasting(out)
    # The built-in settings, and the rounding of a coverage, may have changed since the dataset was made.
    old = Dataset.open(location).recipe if update and not overwrite and (location / DESCRIPTION).exists() else None
    settings = old.source if old and not source else load_source(source)
    recipe, inputs = make_recipe(as_list(coverage), settings, draws, stokes, noise, seed, solution)
    if random_tracks:
        recipe = replace(
            recipe, tracks=plan_random_tracks(random_tracks, recipe.source.pointing, recipe.coverages[0], seed)
        )
    recipe = recipe.with_coverages_of(old) if old else recipe
    builder = Builder(find_library(library, pattern), recipe, location, overwrite=overwrite, update=update)
    files_observed = builder.observe(lambda blocks: observe_blocks(blocks, recipe, location, request))
    dataset = builder.finish(
        {"observations": inputs, "pattern": pattern, "seed": seed, "draws": draws}, skip_bad=skip_bad
    )
    return Observed(
        dataset=str(location),
        frames=len(dataset.frames),
        simulations=int(dataset.frames["simulation"].nunique()),
        coverages={each.name: len(each) for each in recipe.coverages},
        random_tracks=random_tracks,
        draws=draws,
        stokes=recipe.stokes,
        files_observed=files_observed,
        field=dataset.description.field,
        notes=_notes(dataset),
        skipped=dataset.description.skipped,
        limits=dataset.description.limits,
    )


def _notes(dataset: Dataset) -> list[str]:
    notes = []
    if merged := dataset.description.merged:
        pairs = ", ".join(f"{name} as {own}" for name, own in sorted(merged.items()))
        notes.append(f"Copies and views of one fluid run count as one simulation: {pairs}.")
    if names := contradictions(dataset.frames):
        notes.append(f"Check the labels of {', '.join(names)}: they share frames, but their spins differ.")
    return notes
