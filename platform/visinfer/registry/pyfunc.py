"""The registered model's MLflow entry point. MLflow stores this file with each version, in place of a pickle."""

from typing import Any

import mlflow.models
import mlflow.pyfunc
import pandas as pd

from visinfer.analysis.serving import Served


class VisinferModel(mlflow.pyfunc.PythonModel):
    def load_context(self, context: Any) -> None:
        self.served = Served(context.artifacts["model"])

    def predict(self, context: Any, model_input: list[str], params: Any = None) -> pd.DataFrame:
        """From a list of paths, or a table with one column of them, to one row for each estimate."""
        return self.served.predict(model_input)


mlflow.models.set_model(VisinferModel())
