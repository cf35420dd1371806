"""The default network on real and imaginary parts, for data whose phases are calibrated."""

from dataclasses import replace
from typing import ClassVar

from pydantic import Field

from visinfer.arrays.ops import Array, ops_of
from visinfer.models.family import Phase
from visinfer.models.layers import Net
from visinfer.models.mlp import Mlp
from visinfer.simulation.tracks import Track
from visinfer.simulation.visibilities import Visibilities


class ComplexMlp(Mlp):
    name: ClassVar[str] = "complex-mlp"
    gain_invariant: ClassVar[bool] = False
    shares_batches: ClassVar[bool] = False

    epochs: int = Field(300, ge=1, le=1_000_000)
    batch_size: int = Field(64, ge=2, le=65_536)
    weight_decay: float = Field(0.01, ge=0)
    width: int = Field(256, ge=4, le=8192)
    depth: int = Field(4, ge=1, le=32)
    dropout: float = Field(0, ge=0, lt=1)
    head: str = "histogram"
    smoothing: float = Field(0.02, ge=0.005, le=1)
    mixup: float = Field(0, ge=0, le=1)
    spacing_glambda: float = Field(0.3, ge=0.05)

    def features(self, visibilities: Visibilities, track: Track) -> Array:
        ops, values = ops_of(visibilities.present), visibilities.values * visibilities.present
        parts = ops.concatenate([values.real, values.imag], axis=-2)
        weight = ops.concatenate([visibilities.present] * 2, axis=-2)
        kernel = track["baseline_pool"]
        pooled = ops.matmul(parts, kernel) / (ops.matmul(weight, kernel) + track["damping"])
        return ops.reshape(pooled, (*pooled.shape[:-2], -1))

    def embed(self, net: Net, inputs: Array) -> Array:
        return super().embed(net, net.standardise("scaler", inputs))

    def phases(self) -> list[Phase]:
        return [replace(phase, scaler="scaler") for phase in super().phases()]
