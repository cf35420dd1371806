"""The Conv1D autoencoder (Table 6) that both of the paper's pipelines start from."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from visinfer.arrays.ops import Array, ops_of
from visinfer.models.family import Batch, Family, Phase, exponential_decay
from visinfer.models.heads import point_quantiles, squared_error
from visinfer.models.invariants import Anchors
from visinfer.models.layers import Net
from visinfer.simulation.simulator import Simulator
from visinfer.simulation.tracks import Track
from visinfer.simulation.visibilities import Visibilities
from visinfer.tables.targets import Target
from visinfer.vlbi.coverage import Coverage

_ENCODER_FILTERS = (10, 20, 50, 50)
_DECODER_FILTERS = (50, 50, 50, 20, 10)
_CHANNELS = 4


def resampling(rows: int, resolution: float) -> np.ndarray:
    """(rows, new rows): means over bins below a resolution of 1, and linear interpolation above it (§2.3)."""
    count = max(2, round(rows * resolution))
    if count < rows:
        member = np.arange(rows)[:, None] * count // rows == np.arange(count)
        return member / member.sum(axis=0)
    return np.maximum(0, 1 - np.abs(np.arange(rows)[:, None] - np.linspace(0, rows - 1, count)))


class PaperFamily(Family):
    """Standardised (u, v, Re, Im), an autoencoder, and a regressor on its frozen encoder. Defaults are Appendix A's."""

    shares_batches: ClassVar[bool] = False
    bounded: ClassVar[bool] = False

    epochs: int = Field(2000, ge=1, le=1_000_000)
    batch_size: int = Field(64, ge=2, le=65_536)
    learning_rate: float = Field(1e-4, gt=0)
    decay: float = Field(0.99, gt=0, le=1)
    patience: int = Field(300, ge=1)
    resolution: float = Field(1, ge=0.01, le=16)
    latent: int = Field(50, ge=1, le=4096)
    autoencoder_epochs: int = Field(3000, ge=1, le=1_000_000)
    autoencoder_batch_size: int = Field(64, ge=2, le=65_536)
    autoencoder_learning_rate: float = Field(1e-4, gt=0)
    autoencoder_decay: float = Field(0.99, gt=0, le=1)
    autoencoder_patience: int = Field(300, ge=1)

    def track(self, coverage: Coverage, simulator: Simulator, anchors: Anchors) -> Track:
        track = simulator.track(coverage)
        if self.resolution != 1:
            # Neighbours in this order lie on one baseline's arc, so that bins and interpolation follow the arcs.
            order = np.lexsort((coverage.scan, coverage.station2, coverage.station1))
            track["resampling"] = resampling(len(coverage), self.resolution)[np.argsort(order)].astype(np.float32)
        return track

    def features(self, visibilities: Visibilities, track: Track) -> Array:
        """(..., rows, 4). A missing visibility is zero."""
        ops, values = ops_of(visibilities.present), (visibilities.values * visibilities.present)[..., 0, :]
        u, v = (ops.broadcast_to(track[name], values.real.shape) for name in ("u_glambda", "v_glambda"))
        channels = [u, v, values.real, values.imag]
        if "resampling" in track:
            channels = [ops.matmul(channel, track["resampling"]) for channel in channels]
        return ops.stack(channels, axis=-1)

    def encode(self, net: Net, features: Array) -> Array:
        ops, x = ops_of(features), net.standardise("input", features)
        for index, filters in enumerate((*_ENCODER_FILTERS, self.latent), 1):
            x = ops.elu(net.conv1d(f"encoder.conv{index}", x, filters))
        return ops.mean(x, axis=2)

    def decode(self, net: Net, encodings: Array, rows: int) -> Array:
        ops = ops_of(encodings)
        x = ops.reshape(net.dense("decoder.expand", encodings, rows * _CHANNELS), (*encodings.shape[:2], rows, -1))
        for index, filters in enumerate(_DECODER_FILTERS, 1):
            x = ops.elu(net.conv1d(f"decoder.conv{index}", x, filters))
        return net.conv1d("decoder.output", x, 2)

    def reconstruction_loss(self, net: Net, batch: Batch) -> Array:
        features = batch.inputs[:, :, 0]
        error = (
            self.decode(net, self.encode(net, features), features.shape[2])
            - net.standardise("input", features)[..., 2:]
        )
        return ops_of(error).mean(error * error, axis=(2, 3))

    def regression_loss(self, net: Net, batch: Batch) -> Array:
        return squared_error(self.outputs(net, batch.inputs, batch.targets), batch.labels)

    def quantiles(self, outputs: np.ndarray, targets: Sequence[Target], levels: np.ndarray) -> np.ndarray:
        return point_quantiles(outputs, targets, levels)

    def autoencoder_phase(self) -> Phase:
        own = {name: value for name, value in self if name.startswith(("autoencoder_", "resolution", "latent"))}
        return Phase(
            "autoencoder",
            self.reconstruction_loss,
            self.autoencoder_epochs,
            self.autoencoder_batch_size,
            exponential_decay(self.autoencoder_learning_rate, self.autoencoder_decay),
            rates={"encoder.": 1, "decoder.": 1},
            patience=self.autoencoder_patience,
            scaler="input",
            shared_by=own,
        )

    def regression_phase(self, rates: dict[str, float]) -> Phase:
        return Phase(
            "train",
            self.regression_loss,
            self.epochs,
            self.batch_size,
            exponential_decay(self.learning_rate, self.decay),
            window=self.frames,
            rates=rates,
            patience=self.patience,
            scaler="embedding",
            encoded=True,
        )
