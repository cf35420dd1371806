import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visinfer.errors import VisinferError
from visinfer.tables.chunks import Chunk
from visinfer.tables.protocol import Protocol
from visinfer.tables.targets import Target
from visinfer.training.plans import Sampler


def library(*series):
    """Each series is a simulation, its spin, its R_high and its number of frames."""
    table = pd.DataFrame(series, columns=["simulation", "spin", "r_high", "count"]).assign(theta_g_uas=3.6)
    return table.loc[table.index.repeat(table.pop("count"))].reset_index(names="series")


def prior_of(frames, protocol=None):
    protocol = protocol or Protocol()
    targets = protocol.find_targets(frames)
    return targets, protocol.prior(frames, protocol.labels(frames, targets))


@pytest.mark.parametrize(
    ("spins", "limits"),
    [([0, 0.5, 0.94], (-0.25, 0.998)), ([-0.5, -0.25, 0], (-0.625, 0.125)), ([-0.94, 0, 0.94], (-0.998, 0.998))],
)
def test_spin_is_bounded_half_a_step_beyond_the_grid(spins, limits):
    assert Target.of("spin", np.array(spins)).limits == pytest.approx(limits)


@given(counts=st.lists(st.integers(1, 300), min_size=5, max_size=5))
def test_each_cell_of_the_grid_weighs_the_same_whatever_its_frames_and_simulations(counts):
    cells = [("a", 0.0, 1), ("a", 0.0, 160), ("b", 0.5, 1), ("c", 0.5, 1), ("c", 0.5, 160)]
    frames = library(*((*cell, count) for cell, count in zip(cells, counts, strict=True)))
    (spin, r_high), prior = prior_of(frames)
    shares = np.bincount(frames["series"], prior.weights(frames.index.to_numpy())) / len(frames)
    assert shares == pytest.approx([1 / 4, 1 / 4, 1 / 8, 1 / 8, 1 / 4])
    assert [*spin.grid, *spin.mass, *r_high.mass] == pytest.approx([0, *[0.5] * 5])


def test_training_and_the_verdict_draw_by_the_prior():
    frames = library(("a", 0.0, 1, 5000), ("b", 0.5, 20, 50), ("c", 0.9, 160, 50))
    rows, prior = frames.index.to_numpy(), prior_of(frames)[1]
    chunk, everything = Chunk(None, 0 * rows, 0 * rows, rows), np.ones((1, len(rows)), bool)
    drawn = Sampler.of(chunk, everything, prior.weights(rows), 100, shared=True).plan([(0, 0)])["index"].ravel()
    assert np.bincount(frames["series"][drawn]) / len(drawn) == pytest.approx([1 / 3] * 3, abs=0.02)
    assert np.bincount(frames["series"][prior.balanced(everything[0])]) == pytest.approx([50] * 3, abs=1)


def test_a_label_that_observe_scales_away_cannot_be_a_target():
    frames = library(("a", 0.0, 1, 2), ("b", 0.5, 20, 2)).assign(theta_g_uas=[3, 3, 4, 4], mass=[6, 6, 8, 8])
    for name in ("theta_g_uas", "mass"):
        with pytest.raises(VisinferError, match=f"'{name}' only sets the image's size"):
            Protocol(targets=(name,)).find_targets(frames)
    assert Protocol(targets=("theta_g_uas",), noise="thermal").find_targets(frames)[0].upper == 4
