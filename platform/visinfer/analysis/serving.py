"""The one name that a registered model's MLflow entry point imports. Stored models rely on it for good."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from visinfer.analysis.inference import estimate
from visinfer.analysis.model import Model
from visinfer.io.location import Location
from visinfer.models.definition import trusts_code
from visinfer.vlbi.reading import read_observation

_COLUMNS = ("median", "lower", "upper", "constrained", "informative")


class Served:
    def __init__(self, file: str) -> None:
        self._model = Model.load(Location.of(file), trust_code=trusts_code())

    def predict(self, files: Sequence[str]) -> pd.DataFrame:
        """One row for each estimate."""
        rows = []
        for found in estimate(self._model, [read_observation(file, self._model.source.pointing) for file in files]):
            row: dict[str, Any] = {"file": found.file, "verdict": found.verdict, "p_value": found.p_value}
            for target in self._model.targets:
                parameter = found.parameters and found.parameters[target.name]
                row |= {f"{target.name}_{key}": getattr(parameter, key, None) for key in _COLUMNS}
            rows.append(row)
        return pd.DataFrame(rows)
