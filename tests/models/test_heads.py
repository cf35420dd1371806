import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, ndtr

from tests.models.keras_weights import TARGETS
from visinfer.models import heads
from visinfer.tables.targets import Target

HISTOGRAM = heads.HEADS["histogram"]


@given(spin=st.floats(-0.6, 0.6))
def test_the_best_histogram_is_centred_on_a_label_between_bins(spin):
    edges, labels = np.linspace(-1.3, 1.3, HISTOGRAM.numbers + 1), np.array([[[spin]]], np.float32)
    best = np.log(np.diff(ndtr((edges - spin) / 0.14)) + 1e-30)[None, None, None]
    losses = [HISTOGRAM.loss(np.roll(best, shift, -1), labels, TARGETS[:1], 0.07) for shift in (-1, 0, 1)]
    assert np.argmin(losses) == 1
    quantiles = HISTOGRAM.quantiles(log_softmax(best, -1), TARGETS[:1], np.array([0.05, 0.5, 0.95]))
    np.testing.assert_allclose(quantiles.ravel(), spin + 0.14 * np.array([-1.645, 0, 1.645]), atol=0.015)


def test_targets_convert_to_model_units_and_back():
    r_high, angle = Target.of("r_high", np.array([1.0, 40, 160])), Target.of("inclination_deg", np.array([10.0, 90]))
    np.testing.assert_allclose(r_high.to_model(np.array([1, 160**0.5, 160])), [0, 0.5, 1])
    np.testing.assert_allclose(angle.to_physical(angle.to_model(np.array([30.0]))), 30)
    assert Target.of("state", np.array(["SANE", "MAD"])).to_model(np.array(["MAD", "SANE"])).tolist() == [0, 1]
