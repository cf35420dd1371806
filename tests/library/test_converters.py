"""Images as converters and other ray tracers write them."""

import numpy as np
import pytest
from astropy.io import fits

from devkit.inputs import SHARED, blobs, write_manifest
from tests.library.test_readers import read
from tests.support import needs_shared
from visinfer.errors import VisinferError
from visinfer.vlbi.sky import RAD_PER_UAS

PLANES = blobs(0, (6, 12, 16))
STORED = PLANES[:, ::-1]
HEADER = {"CTYPE1": "RA---SIN", "CTYPE2": "DEC--SIN", "CDELT1": -1e-9, "CDELT2": 1e-9, "TELESCOP": "VLBI"}
COMRADE = {"CDELT1": 1e-9, "CTYPE2": "DEC---SIN"}
IPOLE = "GRMHD: iharm3d, Kerr, a={}, 3D, 288x128x128 and words enough to break GRRT: ipole, t=5000M, i=163"


def library(folder, pixels, cards=(), name="a.fits", **labels):
    if name == "a.fits":
        fits.PrimaryHDU(pixels, fits.Header(HEADER | dict(cards))).writeto(folder / name)
    else:
        np.save(folder / name, pixels)
    return write_manifest(folder, [{"path": name} | labels])


@pytest.mark.parametrize(
    ("pixels", "cards", "labels"),
    [
        (STORED[0], {"STOKES": "STOKES"}, {}),
        *((STORED[0], {"BUNIT": unit}, {}) for unit in ("Jy pix-1", "Jy.pixel**-1", "Jy px^{-1}", "Jy per pixel")),
        (STORED[0] / (3600e-9) ** 2, {"BUNIT": "Jy arcsec-2"}, {}),
        (STORED, {"STOKES": "IQUVtautauf"}, {}),
        (STORED[:4], {}, {"planes": "Stokes"}),
        (STORED[0], COMRADE, {}),
        (STORED[0, :, ::-1], {"PC01_01": -1}, {}),
        (STORED[0], {"CD1_1": -1e-9, "CD2_2": 1e-9, "CD1_2": 1e-26}, {}),
        (STORED[0], {"CTYPE2": "DEC---SIN"}, {}),
        (STORED[0, :, ::-1], COMRADE | {"TELESCOP": "mine"}, {"east": "right"}),
        (np.rot90(STORED[0], 3), {"HISTORY": IPOLE.format(0)}, {}),
        (np.rot90(STORED[0], 1), {"HISTORY": IPOLE.format(-0.5)}, {}),
        (np.rot90(STORED[0], 1), {"HISTORY": "GRRT: ipole"}, {"spin": -0.5}),
        (STORED[0], {"HISTORY": "GRRT: ipole"}, {"spin": 0.5, "jet_angle_deg": 270}),
    ],
)
def test_a_converters_file_gives_the_same_image(tmp_path, pixels, cards, labels):
    found, file = read(library(tmp_path, pixels, cards, **labels))
    np.testing.assert_allclose(found, PLANES[None, :1], rtol=1e-6)
    assert file.images.fov_uas == pytest.approx((16 * 3.6, 12 * 3.6))


@pytest.mark.parametrize(
    ("pixels", "cards", "cause"),
    [
        (STORED[0], COMRADE | {"TELESCOP": "mine"}, "`east` column"),
        (STORED[0], {"HISTORY": "GRRT: ipole"}, "jet_angle_deg"),
        (STORED[0], {"PC001001": 0, "PC001002": 1, "PC002001": -1, "PC002002": 0}, "rotated"),
        (STORED[0] - 0.8 * STORED[1], {"STOKES": "I"}, "not Stokes I: its negative pixels"),
    ],
)
def test_a_doubtful_image_is_not_guessed(tmp_path, pixels, cards, cause):
    with pytest.raises(VisinferError, match=cause):
        read(library(tmp_path, pixels, cards))


@pytest.mark.parametrize("name", ["tiled.fits", "a.fits.gz", "a.FTS"])
def test_a_compressed_image_is_the_same(tmp_path, name):
    image = fits.ImageHDU(STORED[0], fits.Header(HEADER))
    if name == "tiled.fits":
        image = fits.CompImageHDU(STORED[0], image.header, compression_type="GZIP_1", quantize_level=0)
    fits.HDUList([fits.PrimaryHDU(), image]).writeto(tmp_path / name)
    np.testing.assert_allclose(read(tmp_path)[0], PLANES[None, :1], rtol=1e-6)


@pytest.mark.parametrize("names", [("", ""), ("FRAME1", "FRAME2"), ("SCI", "SCI")])
def test_frames_in_extensions_are_not_dropped(tmp_path, names):
    images = [fits.ImageHDU(plane, fits.Header(HEADER), name) for plane, name in zip(STORED, names, strict=False)]
    fits.HDUList([fits.PrimaryHDU(), *images]).writeto(tmp_path / "a.fits")
    with pytest.raises(VisinferError, match="holds 2 images"):
        read(tmp_path)


def test_a_label_says_whether_four_planes_are_frames(tmp_path):
    def stack(pixels=PLANES[:4], **labels):
        return library(tmp_path, pixels, name="a.npy", pixel_uas=2, **labels)

    np.testing.assert_array_equal(read(stack(planes="stokes"), "IQUV")[0], PLANES[None, :4])
    np.testing.assert_array_equal(read(stack(planes="frames"))[0], PLANES[:4, None])
    with pytest.raises(VisinferError, match="frames or Stokes parameters; give the manifest a `planes` column"):
        read(stack())
    with pytest.raises(VisinferError, match="last two axes must be y and x"):
        read(stack(PLANES[:4].T))


def test_blacklights_rows_run_upwards_in_cgs_and_its_finer_blocks_replace_the_coarse(tmp_path):
    root, block = np.ones((8, 8)), np.arange(16.0).reshape(1, 4, 4)
    about = {"width": [20.0], "frequency": [230e9], "mass_msun": [6.5e9], "adaptive_num_levels": [1]}
    np.savez(
        tmp_path / "a.npz", I_nu=1e-4 * root, adaptive_I_nu_1=1e-4 * block, adaptive_block_locs_1=[[3, 1]], **about
    )
    pixels, file = read(write_manifest(tmp_path, [{"path": "a.npz", "theta_g_uas": 4}]))
    expected = np.ones((16, 16))
    expected[:4, 4:8] = block[0, ::-1]
    np.testing.assert_allclose(pixels[0, 0], expected * 1e19 * (5 * RAD_PER_UAS) ** 2, rtol=1e-6)
    assert (*file.images.fov_uas, file.images.frequency_hz) == pytest.approx((80, 80, 230e9))


@needs_shared
@pytest.mark.parametrize(
    "name", ["stokes-word", "unit-spelling", "six-planes", "positive-cdelt", "turned-by-converter"]
)
def test_the_sample_conversions_give_the_clean_image(tmp_path, name):
    folder = SHARED / "awkward/images"
    found = read(write_manifest(tmp_path, [{"path": folder / f"{name}.fits", "spin": 0.94}]))[0]
    np.testing.assert_array_equal(found, read(folder / "clean.fits")[0])
    assert found.sum() == pytest.approx(0.4746, abs=1e-4)


@needs_shared
def test_the_sample_q_plane_is_refused():
    with pytest.raises(VisinferError, match="not Stokes I"):
        read(SHARED / "awkward/images/q-labelled-i.fits")
