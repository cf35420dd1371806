import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr, ndtri

from visinfer.analysis.mixture import mix
from visinfer.analysis.prediction import LEVELS


@given(parts=st.lists(st.tuples(st.floats(-1, 1), st.floats(0.02, 1)), min_size=1, max_size=9))
def test_it_has_the_mean_of_its_parts_distributions(parts):
    means, sigmas = np.array(parts).T[..., None]
    mixed = mix(means + sigmas * ndtri(LEVELS))
    np.testing.assert_allclose(ndtr((mixed - means) / sigmas).mean(axis=0), LEVELS, atol=0.003)


def test_a_part_that_may_not_answer_counts_for_nothing():
    parts = np.arange(6.0).reshape(3, 2, 1) + ndtri(LEVELS)
    lacking = np.where([[[True], [False]], [[False], [False]], [[False], [False]]], np.nan, parts)
    np.testing.assert_allclose(mix(lacking), [mix(parts[1:, 0]), mix(parts[:, 1])], atol=1e-5)
