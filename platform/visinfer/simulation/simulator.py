"""The forward model that training, scoring and `mock` all use."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from visinfer.arrays.complex import Complex
from visinfer.arrays.noise import Noise
from visinfer.arrays.ops import ops_of
from visinfer.simulation.effects.effect import Draws, Effect
from visinfer.simulation.effects.flagging import FlagRows
from visinfer.simulation.effects.flux import ScaleFlux
from visinfer.simulation.effects.gains import ApplyGains
from visinfer.simulation.effects.phases import TurnStationPhases
from visinfer.simulation.effects.polarisation import MixPolarisation
from visinfer.simulation.effects.thermal import AddThermalNoise
from visinfer.simulation.source import Source
from visinfer.simulation.tracks import Track, as_track
from visinfer.simulation.visibilities import Visibilities
from visinfer.vlbi.coverage import Coverage

NoiseKind = Literal["none", "thermal", "realistic"]
Stokes = Literal["I", "IQU", "IQUV"]


@dataclass(frozen=True)
class Simulator:
    """From clean visibilities, as `sampling` gives them, through each of the `effects` in turn.

    `varies_geometry` says whether the source's angle and size are drawn, or are the paper's fixed ones. Baselines under
    `min_baseline_glambda` are never seen, nor those `unseen`, named as "AA-LM".
    """

    source: Source
    effects: tuple[Effect, ...]
    stokes: Stokes = "I"
    varies_geometry: bool = False
    min_baseline_glambda: float = 0
    unseen: tuple[str, ...] = ()

    @classmethod
    def of(cls, source: Source, noise: NoiseKind, stokes: Stokes = "I", unseen: tuple[str, ...] = ()) -> Self:
        """Effects draw from one stream, so the order of this list fixes the numbers that a seed gives."""
        if noise != "realistic":
            return cls(source, (AddThermalNoise(),) * (noise == "thermal"), stokes, unseen=unseen)
        effects = (
            *[MixPolarisation(source)] * (stokes != "I"),
            ApplyGains(source, per="track"),
            ScaleFlux(source.flux_log_sigma),
            ApplyGains(source, per="scan"),
            TurnStationPhases(),
            FlagRows(),
            AddThermalNoise(source.non_closing),
        )
        return cls(source, effects, stokes, True, source.min_baseline_glambda, unseen)

    def has(self, kind: type[Effect]) -> bool:
        return any(isinstance(effect, kind) for effect in self.effects)

    def without(self, kind: type[Effect]) -> Self:
        return replace(self, effects=tuple(effect for effect in self.effects if not isinstance(effect, kind)))

    def only(self, *effects: Effect) -> Self:
        return replace(self, effects=effects)

    @property
    def noiseless(self) -> Self:
        """Without effects, and with the short baselines."""
        return replace(self, effects=(), min_baseline_glambda=0)

    @property
    def is_like_real_data(self) -> bool:
        """Without station phases, a network would learn what the atmosphere then takes away."""
        return self.has(TurnStationPhases)

    def usable(self, coverage: Coverage) -> np.ndarray:
        rows = coverage.length_glambda >= self.min_baseline_glambda
        return rows & ~np.isin(coverage.baselines, self.unseen) if self.unseen else rows

    def track(self, coverage: Coverage) -> Track:
        usable, cross = self.usable(coverage), len(self.stokes) - 1
        arrays = {
            "u_glambda": coverage.u / 1e9,
            "v_glambda": coverage.v / 1e9,
            "scan": coverage.scan,
            "station1": coverage.station1,
            "station2": coverage.station2,
            "sigma_jy": np.stack([coverage.sigma_jy, *[coverage.sigma_cross_jy] * cross]),
            "usable": np.stack([usable, *[usable & coverage.polarised] * cross]),
            "field_rotation_rad": coverage.field_rotation_rad(),
        }
        for effect in self.effects:
            arrays |= effect.arrays(coverage)
        return as_track(arrays)

    def corrupt(
        self, clean: Complex, track: Track, night: Noise, source: Noise | None = None, *, phases: bool = True
    ) -> Visibilities:
        """`clean` is (..., Stokes, rows). The keys of `source` are shared by the epochs of a series, if there is one.

        Thermal noise is circular, so for gain invariants the station `phases` can be drawn and never applied.
        """
        visibilities = Visibilities(clean, ops_of(clean.real).broadcast_to(track["usable"], clean.real.shape))
        for effect in self.effects:
            changed = effect.apply(visibilities, track, Draws(source or night, night))
            visibilities = changed if phases or not isinstance(effect, TurnStationPhases) else visibilities
        return visibilities
