"""From a search's trials to the packs of a model."""

from visinfer.analysis.lineage import Search, Space, TrialRecord
from visinfer.io.location import Location
from visinfer.models.family import Family
from visinfer.tables.setup import Setup
from visinfer.training.job import Job


def ranked(records: list[TrialRecord]) -> list[TrialRecord]:
    """Best first. A trial that was stopped early ranks below every finished one."""
    return sorted(
        (each for each in records if each.status in ("finished", "stopped")),
        key=lambda each: (each.status != "finished", each.score),
    )


def winners(space: Space, records: list[TrialRecord]) -> list[str]:
    """The families, best first, and those that take a single epoch before the others."""
    families = sorted((space.family(record.config) for record in ranked(records)), key=lambda family: family.frames > 1)
    return list(dict.fromkeys(family.name for family in families))


def selected_families(search: Search) -> list[Family]:
    selection = search.selection
    order = list(dict.fromkeys(search.space.family(record.config) for record in ranked(search.trials)))
    best = next((family for family in order if family.name == selection.family), order[0])

    def kind(family: Family) -> tuple[object, ...]:
        return family.frames, family.any_coverage, family.bounded, selection.mixed or family.name

    return [family for family in order if kind(family) == kind(best)][: selection.configs]


def selected_jobs(search: Search, setup: Setup, coverages: list[str], work: Location) -> list[Job]:
    return [
        Job(setup, family, coverage, search.seed + offset, work)
        for family in selected_families(search)
        for offset in range(search.selection.seeds)
        for coverage in (coverages[:1] if family.any_coverage else coverages)
    ]
