import numpy as np
import pytest

from devkit.inputs import blobs
from visinfer.vlbi.ehtim_bridge import quiet_ehtim
from visinfer.vlbi.sky import RAD_PER_UAS
from visinfer.vlbi.transform import Grid, Transform, observe_turned


def ours(planes, pixel_uas, track, turn_deg=0.0, scale=1.0):
    transform = Transform(Grid(*planes.shape[1:], *[pixel_uas * RAD_PER_UAS] * 2), 1.3e9 * track.length_glambda.max())
    return observe_turned(transform, transform.reduce(planes[None]), track.u, track.v, turn_deg=turn_deg, scale=scale)[
        0
    ]


def ehtims(planes, pixel_uas, u, v):
    with quiet_ehtim() as ehtim:
        image = ehtim.image.Image(planes[0].astype(float), pixel_uas * RAD_PER_UAS, 12.5, 12.4)
        image.add_qu(*planes[1:].astype(float))
        return np.array(image.sample_uv(np.column_stack([u, v]), ttype="direct")[:3])


@pytest.mark.parametrize(("shape", "pixel_uas"), [((40, 40), 2), ((160, 160), 1), ((61, 48), 1.5), ((9, 9), 8)])
def test_visibilities_equal_ehtims_direct_transform(track, shape, pixel_uas):
    planes = blobs(0, (3, *shape))
    assert np.abs(ours(planes, pixel_uas, track) - ehtims(planes, pixel_uas, track.u, track.v)).max() < 1e-5 * 0.5


def test_a_quarter_turn_equals_turning_the_pixels_and_the_polarisation(track):
    planes = blobs(1, (3, 40, 40))
    # East is to the left, so a turn towards the east is anticlockwise.
    turned = np.rot90(planes, axes=(1, 2)) * np.array([1, -1, -1])[:, None, None]
    assert np.abs(ours(planes, 2, track, 90, 1.2) - ehtims(turned, 2.4, track.u, track.v)).max() < 1e-5 * 0.5


@pytest.mark.parametrize("turn_deg", [37.0, 108.0, 288.0])
def test_any_turn_equals_ehtims_transform_of_the_turned_sky(track, turn_deg):
    def sky(angle_deg):
        """Two Gaussians, polarised along the line from the centre to the first."""
        y, x = np.meshgrid(*[(159 / 2 - np.arange(160)) * 0.5] * 2, indexing="ij")
        angles = np.radians([angle_deg, angle_deg + 100])
        i = sum(
            w * np.exp(-((x - r * np.sin(a)) ** 2 + (y - r * np.cos(a)) ** 2) / 32)
            for w, r, a in zip((2, 1), (15, 9), angles, strict=True)
        )
        return i / i.sum() * np.array([1, 0.3 * np.cos(2 * angles[0]), 0.3 * np.sin(2 * angles[0])])[:, None, None]

    assert np.abs(ours(sky(0), 0.5, track, turn_deg) - ehtims(sky(turn_deg), 0.5, track.u, track.v)).max() < 1e-5
