"""Which frames each member may see, and which it scores."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from visinfer.errors import VisinferError
from visinfer.tables.chunks import Role, windows_of

Split = Literal["simulation", "random", "time"]


@dataclass(frozen=True)
class Folds:
    """`roles` is (members, frames). Every family of a setup has these members and these test frames."""

    split: Split
    roles: np.ndarray

    def with_validation(self, frames: pd.DataFrame) -> np.ndarray:
        """The roles for a family that stops early. In the simulation split, some training simulations now validate."""
        if self.split != "simulation":
            return self.roles
        members = len(self.roles)
        if members > 2:
            # The validation fold is far along the grid, so that the test fold keeps both of its neighbours.
            return np.where(np.roll(self.roles, -(members // 2), axis=0) == Role.TEST, Role.VALIDATION, self.roles)
        roles = self.roles.copy()
        for own in roles:
            if len(names := _along_grid(frames[own == Role.TRAIN])) < 2:
                raise VisinferError("a family that stops early needs 3 simulations in 3 folds, or 4 in 2")
            own[frames["simulation"].isin(names[1::4]).to_numpy() & (own == Role.TRAIN)] = Role.VALIDATION
        return roles

    def scored(self, frames: pd.DataFrame, window: int, *, search: bool) -> np.ndarray:
        """(members, frames): who scores which frame. A search never sees the test frames of the paper's splits."""
        role = Role.VALIDATION if search and self.split != "simulation" else Role.TEST
        return windows_of(self.roles, role, frames["run"].to_numpy(), window)


def _along_grid(frames: pd.DataFrame) -> pd.Index:
    key = "spin" if "spin" in frames else "frame"
    return frames.groupby("simulation")[key].first().sort_values(kind="stable").index


def by_simulation(frames: pd.DataFrame, folds: int) -> np.ndarray:
    if len(names := _along_grid(frames)) < 2:
        raise VisinferError(f"leaving simulations out needs at least 2 of them, got {len(names)}")
    folds = min(folds, len(names))
    fold = names.get_indexer(frames["simulation"]) % folds
    return np.where(fold == np.arange(folds)[:, None], Role.TEST, Role.TRAIN)


def at_random(frames: pd.DataFrame, repeats: int) -> np.ndarray:
    """80/10/10, stratified by series (§4.1.1)."""
    from sklearn.model_selection import train_test_split

    series = frames["series"].to_numpy()
    stratified = frames["series"].value_counts().min() >= 10
    roles = np.full((repeats, len(frames)), Role.TRAIN)
    for seed, row in enumerate(roles):
        strata = series if stratified else None
        _, held = train_test_split(np.arange(len(row)), test_size=0.2, random_state=seed, stratify=strata)
        halves = train_test_split(held, test_size=0.5, random_state=seed, stratify=series[held] if stratified else None)
        row[halves[0]], row[halves[1]] = Role.VALIDATION, Role.TEST
    return roles


def by_time(frames: pd.DataFrame, parts: tuple[int, int, int] | None) -> np.ndarray:
    """(frames,). The last frames of each series test, and those before them validate (§4.1.2)."""
    series = frames.groupby("series")
    after, length = series.cumcount(ascending=False).to_numpy(), series["frame"].transform("size").to_numpy()
    train, validation, test = parts or (length, length // 5, length // 5)
    if parts and length.min() < sum(parts):
        raise VisinferError(f"time_split needs {sum(parts)} frames in each series, got {length.min()}")
    conditions = [after < test, after < test + validation, after < test + validation + train]
    return np.select(conditions, [Role.TEST, Role.VALIDATION, Role.TRAIN], Role.UNUSED)
