"""What a sweep's parent run and its model versions show in MLflow."""

from typing import Any

import numpy as np
import optuna
import pandas as pd

from visinfer.analysis.model import Model
from visinfer.reports.evaluation import calibration_figure
from visinfer.reports.page import csv_file
from visinfer.reports.style import DATA, FAINT, panels, render, styled


def sweep_files(leaderboard: list[dict[str, Any]]) -> dict[str, bytes]:
    table = pd.DataFrame(leaderboard)
    scored = table[table["status"] != "failed"].sort_values("trial")
    finished = scored[scored["status"] == "finished"]
    importances = _importances(scored)
    with styled():
        history, (axis,) = panels(1)
        axis.plot(scored["trial"], scored["score"], "o", color=FAINT, ms=4, label="stopped early")
        axis.plot(finished["trial"], finished["score"], "o", color=DATA, ms=4, label="finished")
        axis.step(finished["trial"], finished["score"].cummin(), where="post", color=DATA, label="best so far")
        axis.set(xlabel="Trial", ylabel="Search score (lower is better)")
        axis.legend()
        files = {"leaderboard.csv": csv_file(table), "history.png": render(history, "png")}
        if importances:
            figure, (axis,) = panels(1, left_in=2)
            axis.barh(list(importances)[::-1], list(importances.values())[::-1], color=DATA)
            axis.set_xlabel("Importance (PED-ANOVA)")
            files["importances.png"] = render(figure, "png")
    return files


def _importances(scored: pd.DataFrame) -> dict[str, float]:
    """Of the hyperparameters that every trial has, and that vary."""
    settings = scored.drop(columns=["trial", "status", "error"]).filter(regex="^(?!score$|rmse_|r2_)").dropna(axis=1)
    settings = settings.loc[:, settings.nunique() > 1]
    settings = settings.apply(lambda column: column if pd.api.types.is_numeric_dtype(column) else column.map(str))
    if settings.empty or len(scored) < 3:
        return {}
    kinds = optuna.distributions
    distributions: dict[str, Any] = {
        name: kinds.FloatDistribution(float(column.min()), float(column.max()))
        if pd.api.types.is_numeric_dtype(column)
        else kinds.CategoricalDistribution(sorted(set(column)))
        for name, column in settings.items()
    }
    study = optuna.create_study()
    for params, score in zip(settings.to_dict("records"), scored["score"], strict=True):
        study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, value=score))
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=float(np.clip(2 / len(scored), 0.1, 0.9)))
    return optuna.importance.get_param_importances(study, evaluator=evaluator)


def version_files(model: Model) -> dict[str, bytes]:
    files = {"scores.csv": csv_file(pd.DataFrame([model.metadata.scores]))}
    if model.metadata.coverage_curve:
        with styled():
            files["calibration.png"] = render(calibration_figure(model.metadata.coverage_curve, model.targets), "png")
    return files
