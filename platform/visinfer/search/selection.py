"""From a search's trials to the packs of a model."""

from dataclasses import dataclass

from visinfer.analysis.study import Study
from visinfer.cluster.feed import fed_by_ray
from visinfer.io.location import Location
from visinfer.models.families import from_config
from visinfer.models.family import Family
from visinfer.search.fitting import Job
from visinfer.search.space import Space
from visinfer.search.trial import TrialRecord, ranked


@dataclass(frozen=True)
class Selection:
    """The best `configs` that take the same input as the best trial of `family`, each with `seeds` seeds.

    `mixed` lets other families in.
    """

    family: str
    configs: int = 1
    seeds: int = 1
    mixed: bool = False

    def families(self, records: list[TrialRecord]) -> list[Family]:
        order = list(dict.fromkeys(from_config(record.config) for record in ranked(records)))
        best = next((family for family in order if family.name == self.family), order[0])

        def kind(family: Family) -> tuple[object, ...]:
            return family.frames, family.any_coverage, family.bounded, self.mixed or family.name

        return [family for family in order if kind(family) == kind(best)][: self.configs]

    def jobs(
        self, records: list[TrialRecord], study: Study, coverages: list[str], seed: int, work: Location
    ) -> list[Job]:
        return [
            Job(study, family, coverage, seed + offset, work)
            for family in self.families(records)
            for offset in range(self.seeds)
            for coverage in (coverages[:1] if family.any_coverage else coverages)
        ]


def winners(records: list[TrialRecord]) -> list[str]:
    """The families, best first, and those that take a single epoch before the others."""
    families = sorted((from_config(record.config) for record in ranked(records)), key=lambda family: family.frames > 1)
    return list(dict.fromkeys(family.name for family in families))


def fed_for_search(study: Study, space: Space, chunk_mb: float) -> Study:
    families = [from_config({"family": name}) for name in space.families]
    return fed_by_ray(
        study, {(study.scored_on,), *(study.coverages_of(each, study.scored_on) for each in families)}, chunk_mb
    )
