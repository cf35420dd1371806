"""From a user's observations and options to the recipe that `observe` and `mock` follow."""

import re
from dataclasses import replace
from typing import Any, cast, get_args

from visinfer.errors import VisinferError
from visinfer.io.settings import unknown
from visinfer.simulation.simulator import NoiseKind, Stokes
from visinfer.simulation.source import Source, require_target
from visinfer.tables.recipe import Recipe
from visinfer.vlbi.coverage import Coverage
from visinfer.vlbi.reading import ObservationLike, is_plan, read_coverage, read_observation
from visinfer.vlbi.stations import BY_CODE


def make_recipe(
    given: list[ObservationLike], source: Source, draws: int, stokes: str, noise: str, seed: int, solution: str | None
) -> tuple[Recipe, list[dict[str, str]]]:
    """The recipe, and the name and hash of each observation behind it."""
    stokes, noise = stokes.upper(), noise.lower()
    for kind, value, known in (
        ("Stokes set", stokes, get_args(Stokes)),
        ("noise", noise, get_args(NoiseKind)),
        ("solution", solution or "pol", ("pol", "unpol")),
    ):
        if value not in known:
            raise VisinferError(unknown(kind, value, known))
    coverages: dict[str, Coverage] = {}
    inputs = []
    for each in given:
        observation: Any = (
            None if is_plan(each) or isinstance(each, Coverage) else read_observation(each, source.pointing)
        )
        coverage = observation.coverage if observation else read_coverage(each, source.pointing)
        label = observation.label if observation else coverage.name
        require_target(source, coverage, label)
        if stokes != "I" and not coverage.polarised.any():
            raise VisinferError(f"{label}: holds Stokes I only, so it gives no noise for --stokes {stokes}")
        if coverage.fingerprint not in [other.fingerprint for other in coverages.values()]:
            name = re.sub(r"[^\w.+-]", "_", coverage.name)
            name += (
                f"-{len(coverages)}"
                if name.casefold() in map(str.casefold, coverages) or name.startswith("random-")
                else ""
            )
            coverages[name] = replace(coverage, name=name)
            inputs.append({"coverage": name, "file": label, "sha256": observation.sha256 if observation else ""})
    stations = {*BY_CODE, *(code.upper() for each in coverages.values() for code in each.stations)}
    for code in set(source.stations) - stations:
        raise VisinferError(f"source settings: {unknown('station', code, stations)}")
    return Recipe(
        source, list(coverages.values()), [], draws, cast(Stokes, stokes), seed, cast(NoiseKind, noise), solution
    ), inputs
