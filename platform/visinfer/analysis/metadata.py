"""What a model records of its origin."""

from typing import Any

from pydantic import ConfigDict, Field

from visinfer.analysis.lineage import Search
from visinfer.errors import VisinferError
from visinfer.io.settings import Settings


class Metadata(Settings):
    """`observed` is the dataset's own record. Scores compare only between models of equal `comparison`.

    `no_interval` says why a migrated model lost its calibration, and `stored_format` is set if it was migrated.
    """

    model_config = ConfigDict(allow_inf_nan=True)

    dataset: str
    dataset_fingerprint: str
    frames_fingerprint: str
    library: str
    limits: str
    observed: dict[str, Any]
    cadence_h: float | None
    scored_on: str
    comparison: str
    created: str
    versions: dict[str, str | None]
    search: Search | None
    scores: dict[str, float] = Field(default_factory=dict)
    coverage_curve: dict[str, Any] | None = None
    no_interval: str | None = None
    stored_format: int | None = None

    @property
    def searched(self) -> Search:
        """Every registered model has a search. One that a stage assembles for its own use may not."""
        if self.search is None:
            raise VisinferError("the model did not come from a sweep")
        return self.search
