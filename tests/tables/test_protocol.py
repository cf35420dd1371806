import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visinfer.errors import VisinferError
from visinfer.tables.chunks import Role, window_ends
from visinfer.tables.protocol import Protocol


def frames(simulations=5, length=101):
    series = np.repeat(np.arange(2 * simulations), length)
    columns = {"series": series, "run": series, "simulation": (series // 2).astype(str), "spin": series // 2 / 20}
    return pd.DataFrame(columns | {"frame": np.arange(len(series))})


@given(simulations=st.integers(4, 14), count=st.integers(2, 12), validation=st.booleans())
def test_each_simulation_has_one_role_per_member_and_is_tested_once(simulations, count, validation):
    table = frames(simulations, 3)
    folds = Protocol(folds=count).make_folds(table)
    roles = folds.with_validation(table) if validation else folds.roles
    assert np.array_equal(roles == Role.TEST, folds.scored(table, 1, search=False))
    roles = roles.reshape(-1, simulations, 6)
    assert (roles == roles[..., :1]).all()
    assert ((roles == Role.TEST).sum(axis=0) == 1).all()
    assert (roles == Role.TRAIN).any(axis=(1, 2)).all()
    assert (roles == Role.VALIDATION).any(axis=(1, 2)).tolist() == [validation] * min(simulations, count)


def test_the_random_split_is_80_10_10_and_differs_between_repeats():
    roles = Protocol(split="random", repeats=2).make_folds(frames(length=100)).roles
    assert np.bincount(roles[0]).tolist() == [0, 800, 100, 100]
    assert (roles[0] != roles[1]).any()


@pytest.mark.parametrize("parts", [(61, 20, 20), (861, 20, 20)])
def test_the_time_split_keeps_its_order_and_no_window_crosses_it(parts):
    length = sum(parts)
    table = frames(length=length)
    folds = Protocol(split="time", time_split=parts).make_folds(table)
    assert folds.roles[0, :length].tolist() == np.repeat([Role.TRAIN, Role.VALIDATION, Role.TEST], parts).tolist()
    assert np.flatnonzero(folds.scored(table, 10, search=False)[0, :length]).tolist() == [*range(length - 11, length)]
    assert not (folds.scored(table, 10, search=True) & (folds.roles == Role.TEST)).any()
    with pytest.raises(VisinferError, match="window of 21 frames is longer"):
        folds.scored(table, 21, search=False)


@given(cells=st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=30), window=st.integers(1, 6))
def test_a_window_is_allowed_frames_of_one_run(cells, window):
    allowed, breaks = np.array(cells).T
    run = np.cumsum(breaks)
    expected = [
        end >= window - 1 and allowed[end - window + 1 : end + 1].all() and run[end - window + 1] == run[end]
        for end in range(len(run))
    ]
    assert window_ends(allowed, run, window).tolist() == expected
