"""`inspect`: describe a library, an observation, a dataset or a model."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from visinfer.errors import VisinferError, reading
from visinfer.io.gzipped import open_plain
from visinfer.io.location import Location, Pathlike
from visinfer.library.discovery import find_library
from visinfer.library.readers import image_suffix
from visinfer.library.readers.text import is_text_image
from visinfer.library.survey import survey
from visinfer.reports.outputs import result_folder, write_files
from visinfer.simulation.source import load_source
from visinfer.tables.dataset import Dataset
from visinfer.tables.layout import DESCRIPTION, STAGING, is_part
from visinfer.vlbi.closure import triangles
from visinfer.vlbi.coverage import Coverage
from visinfer.vlbi.reading import TABLE_SUFFIXES, as_list, is_plan, read_coverage, read_observation
from visinfer.vlbi.rows import too_short


def inspect(
    paths: Pathlike | Sequence[Pathlike],
    *,
    pattern: str | None = None,
    solution: str | None = None,
    gallery: bool = False,
    out: Pathlike | None = None,
    trust_code: bool = False,
) -> list[dict[str, Any]]:
    """Describe libraries, observations, datasets or models.

    Args:
        paths: One or several, of any of those kinds.
        pattern: Labels in paths, as in "a{spin}/Rh{r_high}/*.h5", or "m87-2020", "sgra" or "koral".
        solution: ipole's "pol" or "unpol" image. By default pol, where there is one.
        gallery: Draw each library's frames.
        out: A folder or URI for those pictures, which it then draws.
        trust_code: Let a user's own network run the code that is stored with it.

    Returns:
        One description for each path, as JSON.

    Example:
        >>> visinfer.inspect("april6.uvfits")[0]["stations"]
    """
    descriptions = []
    folder = result_folder(out, "inspect") if gallery or out else None
    for number, path in enumerate(as_list(paths)):
        kind = _kind(path)
        if kind == "library":
            details = _library(path, pattern, solution, folder and folder / f"gallery-{number}.png")
        elif kind == "observation":
            details = _observation(path)
        else:
            details = _dataset(Dataset.open(path)) if kind == "dataset" else _model(os.fspath(path), trust_code)
        descriptions.append(
            {"path": os.fspath(path) if isinstance(path, str | os.PathLike) else None, "kind": kind} | details
        )
    return descriptions


def _kind(path: Any) -> str:
    if not isinstance(path, str | os.PathLike) or is_plan(path):
        return "observation"
    name = os.fspath(path)
    if name == "bundled":
        return "library"
    if name.startswith(("models:/", "runs:/", "mlflow-artifacts:/")):
        return "model"
    location = Location.of(path)
    if location.is_folder():
        if (location / DESCRIPTION).exists() or any(
            is_part(f"{STAGING}/{name}") for name in (location / STAGING).files()
        ):
            return "dataset"
        return "model" if (location / "MLmodel").exists() else "library"
    if not location.exists() and not location.suffix[1:2].isalpha() and (name.partition("/")[2] or "0").isdigit():
        return "model"
    with reading(name, "a library or an observation"):
        location.size()
        with open_plain(location) if image_suffix(location) else location.open() as file:
            start = file.read(4000)
        if location.suffix in TABLE_SUFFIXES:
            manifest = location.suffix != ".txt" and b"lambda" not in start.replace(b"\0", b"").lower()
            return "library" if manifest or is_text_image(location) else "observation"
    return "library" if image_suffix(location) and b"GROUPS  =" not in start else "observation"


def _library(path: Pathlike, pattern: str | None, solution: str | None, picture: Location | None) -> dict[str, Any]:
    found = survey(find_library(path, pattern), solution)
    if picture:
        from visinfer.reports.gallery import gallery
        from visinfer.reports.style import render, styled

        with styled():
            write_files(picture.parent, {picture.name: render(gallery(found.library, found.frames, solution), "png")})
    return found.summary() | {"gallery": picture and str(picture)}


def _observation(path: Any) -> dict[str, Any]:
    if is_plan(path) or isinstance(path, Coverage):
        return _coverage(read_coverage(path))
    observation = read_observation(path)
    counts = observation.counts
    about_rows = {"rows_read": counts.read, "rows_flagged": counts.flagged, "rows_merged": counts.merged}
    short = observation.coverage.length_glambda < (limit := load_source().min_baseline_glambda)
    return _coverage(observation.coverage) | about_rows | {"rows_unused": {too_short(limit): int(short.sum())}}


def _coverage(coverage: Coverage) -> dict[str, Any]:
    return {
        "source": coverage.source,
        "frequency_hz": coverage.frequency_hz,
        "mjd": coverage.mjd,
        "stations": sorted(coverage.stations),
        "scans": len(coverage.scan_times_h),
        "rows": len(coverage),
        "polarised_rows": int(coverage.polarised.sum()),
        "closure_triangles": triangles(coverage, np.ones(len(coverage), bool)).shape[1],
        "longest_baseline_glambda": round(float(coverage.length_glambda.max()), 3),
        "median_sigma_jy": float(np.median(coverage.sigma_jy)),
    }


def _dataset(dataset: Dataset) -> dict[str, Any]:
    recipe = dataset.recipe
    return {
        "frames": len(dataset.frames),
        "simulations": int(dataset.frames["simulation"].nunique()),
        "simulation_names": sorted(set(dataset.frames["simulation"])),
        "coverages": {each.name: len(each) for each in recipe.coverages},
        "random_tracks": len(recipe.tracks),
        "source": recipe.source.name,
        **{key: getattr(recipe, key) for key in ("draws", "stokes", "noise", "seed")},
        **{
            key: getattr(dataset.description, key)
            for key in ("format_version", "library", "skipped", "field", "limits", "provenance")
        },
    }


def _model(reference: str, trust_code: bool) -> dict[str, Any]:
    from visinfer.stages.load_model import load_model

    try:
        model, version = load_model(reference, trust_code=trust_code)
    except VisinferError as error:
        raise VisinferError(f"{reference}: no such file or folder, nor a model ({error})") from error
    return {"version": str(version)} | model.summary()
