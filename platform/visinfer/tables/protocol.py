"""The rules of a score: what is inferred, under which noise, with which prior, and over which folds."""

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt, field_validator

from visinfer.errors import VisinferError
from visinfer.io.settings import Settings, unknown
from visinfer.library.frames import label_columns
from visinfer.library.labels import agree
from visinfer.simulation.simulator import NoiseKind, Simulator, Stokes
from visinfer.simulation.source import Source
from visinfer.tables.chunks import Role
from visinfer.tables.folds import Folds, Split, at_random, by_simulation, by_time
from visinfer.tables.prior import Prior
from visinfer.tables.targets import Target


class Protocol(Settings):
    """`history` is the longest window among the models compared; only frames that end such a window are scored."""

    targets: tuple[str, ...] = Field(("spin", "r_high"), min_length=1)
    noise: NoiseKind = "realistic"
    stokes: Stokes = "I"
    split: Split = "simulation"
    folds: int = Field(10, ge=2, le=100)
    repeats: int = Field(1, ge=1, le=100)
    time_split: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None
    only: dict[str, tuple[float | str, ...]] = Field(default_factory=dict)
    without: tuple[str, ...] = ()
    history: PositiveInt = 1

    @field_validator("noise", "split", "stokes", "targets", mode="before")
    @classmethod
    def _fold_case(cls, value: object) -> object:
        if isinstance(value, list | tuple):
            return [str(item).lower() for item in value]
        return value if not isinstance(value, str) else value.upper() if value.upper() in "IQUV" else value.lower()

    def simulator(self, source: Source) -> Simulator:
        return Simulator.of(source, self.noise, self.stokes, self.without)

    def excluding(self, simulations: list[str], frames: pd.DataFrame) -> "Protocol":
        present = set(frames["simulation"][self.selected(frames)])
        for name in set(simulations) - present:
            raise VisinferError(unknown("simulation", name, present))
        kept = {"simulation": tuple(sorted(present - set(simulations)))} if simulations else {}
        return self.model_copy(update={"only": self.only | kept})

    def selected(self, frames: pd.DataFrame) -> np.ndarray:
        chosen = np.ones(len(frames), bool)
        for name, wanted in self.only.items():
            column = _column(frames, name)
            for value in wanted:
                if not any(agree(each, value) for each in column.dropna().unique()):
                    raise VisinferError(f"only: no frame has {name} = {value}")
            chosen &= column.isin(
                [each for each in column.dropna().unique() if any(agree(each, value) for value in wanted)]
            ).to_numpy()
        return chosen

    def find_targets(self, frames: pd.DataFrame) -> list[Target]:
        chosen = frames[self.selected(frames)]
        targets = [Target.of(name, _complete(chosen, name)) for name in dict.fromkeys(self.targets)]
        for target in targets if self.noise == "realistic" else ():
            _require_kept(chosen, target)
        rows, labels = np.flatnonzero(self.selected(frames)), self.labels(frames, targets)
        weights = self.prior(frames, labels).weights(rows)
        return [
            target.with_prior(own.astype(float), weights) for target, own in zip(targets, labels[rows].T, strict=True)
        ]

    def prior(self, frames: pd.DataFrame, labels: np.ndarray) -> Prior:
        simulations, series = (pd.factorize(frames[name])[0] for name in ("simulation", "series"))
        return Prior.of(labels, simulations, series, self.selected(frames))

    def labels(self, frames: pd.DataFrame, targets: list[Target]) -> np.ndarray:
        """(frames, targets) in model units, and 0 outside the selection."""
        chosen = self.selected(frames)
        values = np.zeros((len(frames), len(targets)), np.float32)
        values[chosen] = np.column_stack(
            [target.to_model(_complete(frames[chosen], target.name)) for target in targets]
        )
        return values

    def make_folds(self, frames: pd.DataFrame) -> Folds:
        chosen = self.selected(frames)
        if self.split == "simulation":
            part = by_simulation(frames[chosen], self.folds)
        elif self.split == "time":
            part = np.tile(by_time(frames[chosen], self.time_split), (self.repeats, 1))
        elif self.history > 1:
            raise VisinferError("the random split has no consecutive frames; use `split: time` or `split: simulation`")
        else:
            part = at_random(frames[chosen], self.repeats)
        roles = np.full((len(part), len(frames)), Role.UNUSED, np.int8)
        roles[:, chosen] = part
        return Folds(self.split, roles)


def _require_kept(frames: pd.DataFrame, target: Target) -> None:
    """`observe` scales every frame to a size that it draws, which removes the library's GM/Dc² from the data."""
    if target.classes or target.name in ("spin", "r_high") or frames["theta_g_uas"].nunique() < 2:
        return
    values, size = frames[target.name].to_numpy(float), frames["theta_g_uas"].to_numpy(float)
    if any(np.allclose(each, each[0], rtol=0.01) for each in (values / size, values * size)):
        raise VisinferError(
            f"the target {target.name!r} only sets the image's size, which `observe` replaces with the source's "
            "(theta_g_uas in the source settings), so the data hold nothing of it; take it out of `targets`"
        )


def _column(frames: pd.DataFrame, name: str) -> pd.Series:
    if name not in label_columns(frames):
        raise VisinferError(unknown("label", name, label_columns(frames)))
    return frames[name]


def _complete(frames: pd.DataFrame, name: str) -> np.ndarray:
    column = _column(frames, name)
    if column.isna().any():
        raise VisinferError(f"the target {name!r} is missing for {frames['file'][column.isna()].iloc[0]}")
    return column.to_numpy()
