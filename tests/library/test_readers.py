import h5py
import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st

from devkit.inputs import SHARED, blobs, write_ipole, write_manifest, write_movie
from tests.support import needs_shared
from visinfer.errors import VisinferError
from visinfer.library.discovery import find_library
from visinfer.library.files import open_entry
from visinfer.library.orientation import stored_jet_angle_deg
from visinfer.library.survey import survey
from visinfer.vlbi.ehtim_bridge import quiet_ehtim
from visinfer.vlbi.sky import RAD_PER_UAS
from visinfer.vlbi.transform import Transform, observe_turned

SIDES = st.integers(8, 20)


def read(library, stokes="I"):
    with open_entry(find_library(library).entries[0], stokes) as file:
        return np.concatenate(list(file.batches())), file


@given(rows=SIDES, columns=SIDES, old=st.booleans())
def test_ipole_images_come_out_north_up_in_jansky(tmp_path_factory, rows, columns, old):
    planes = blobs(rows, (3, rows, columns))
    changes = {
        "header/evpa_0": None,
        "header/camera/rotcam": None,
        "fluid_header/geom/mmks/a": None,
        "header/a": 0.9375,
    }
    path = write_ipole(
        tmp_path_factory.mktemp("i") / "a.h5", planes, fov_uas=(80, 60), changes=changes if old else None
    )
    pixels, file = read(path, "IQU")
    np.testing.assert_allclose(pixels[0], planes * np.array([1, *[-1 if old else 1] * 2])[:, None, None], rtol=1e-6)
    assert file.images.fov_uas == pytest.approx((80, 60))
    assert (file.labels["spin"], file.labels["r_high"], file.labels["inclination_deg"]) == (0.9375, 10, 163)


@given(
    rows=SIDES,
    columns=SIDES,
    signs=st.tuples(*[st.sampled_from([1, -1])] * 2),
    angle=st.sampled_from([("deg", 1 / 3600e6), ("mas", 1e-3), ("rad", RAD_PER_UAS)]),
    flux=st.sampled_from(
        [
            ("JY/PIXEL", 1),
            ("mJy/pixel", 1e3),
            ("Jy/arcsec2", 1 / 4e-12),
            ("K", 1 / (1.62528e9 * (2 * RAD_PER_UAS) ** 2)),
            ("Jy/beam", 113.309 / 4),
        ]
    ),
    frames=st.sampled_from([1, 2, 5]),
)
def test_fits_signs_and_units_are_honoured(tmp_path_factory, rows, columns, signs, angle, flux, frames):
    images = blobs(columns, (frames, rows, columns))
    header = {"BUNIT": flux[0], "FREQ": 230e9, "BMAJ": 10 / 3600e6, "BMIN": 10 / 3600e6}
    for axis, sign in enumerate(signs, 1):
        header |= {f"CDELT{axis}": 2 * sign * angle[1], f"CUNIT{axis}": angle[0]}
    path = tmp_path_factory.mktemp("f") / "a.fits"
    fits.PrimaryHDU(
        (images[:, :: -signs[1], :: -signs[0]] * np.float64(flux[1])).squeeze(), fits.Header(header)
    ).writeto(path)
    pixels, file = read(path)
    np.testing.assert_allclose(pixels[:, 0], images, rtol=1e-4)
    assert file.images.fov_uas == pytest.approx((2 * columns, 2 * rows))


def test_a_fits_cube_with_a_stokes_axis_is_not_read_as_frames(tmp_path):
    planes, header = blobs(0, (4, 10, 10)), {"CDELT1": -1e-9, "CDELT2": 1e-9}
    fits.PrimaryHDU(planes[:, None, ::-1], fits.Header(header | {"CTYPE3": "FREQ", "CTYPE4": "STOKES"})).writeto(
        tmp_path / "a.fits"
    )
    np.testing.assert_allclose(read(tmp_path / "a.fits", "IQUV")[0], planes[None])
    fits.PrimaryHDU(planes, fits.Header(header)).writeto(tmp_path / "b.fits")
    with pytest.raises(VisinferError, match="frames or Stokes"):
        read(tmp_path / "b.fits")


@given(rows=SIDES, columns=SIDES, kind=st.sampled_from(["fits", "txt", "image", "movie", "hdf5", "npy"]))
def test_ehtims_files_and_objects_and_stacks_agree(tmp_path_factory, rows, columns, kind):
    planes, folder = blobs(rows, (3, rows, columns)), tmp_path_factory.mktemp("e")
    with quiet_ehtim() as ehtim:
        image = ehtim.image.Image(planes[0].astype(float), 2 * RAD_PER_UAS, 12.5, 12.4)
        image.add_qu(*planes[1:].astype(float))
        later = image.copy()
        later.time = 1
        writers = {
            "fits": lambda: image.save_fits(str(folder / "a.fits")),
            "txt": lambda: image.save_txt(str(folder / "a.txt")),
            "image": lambda: [(image, {})],
            "movie": lambda: [(ehtim.movie.merge_im_list([image, later]), {})],
            "hdf5": lambda: write_movie(folder / "a.hdf5", planes[:1], Q=planes[1:2], U=planes[2:]),
            "npy": lambda: (
                np.save(folder / "a.npy", planes[None]) or write_manifest(folder, [{"path": "a.npy", "pixel_uas": 2}])
            ),
        }
        library = writers[kind]() or folder
    pixels, file = read(library, "IQU")
    np.testing.assert_allclose(pixels[0], planes, atol=1e-9)
    assert file.images.fov_uas == pytest.approx((2 * columns, 2 * rows), rel=1e-4)


def test_a_frame_past_the_limit_is_refused_from_its_header(tmp_path):
    path = write_movie(tmp_path / "huge.hdf5", blobs(0))
    with h5py.File(path, "a") as file:
        del file["I"]
        file.create_dataset("I", (1, 10**6, 10**6), "f4", chunks=(1, 64, 64))
    with pytest.raises(VisinferError, match="a frame may have 1 to"):
        read(path)


@needs_shared
@pytest.mark.parametrize(
    ("pattern", "flux_jy", "fov_uas"),
    [("images/*163_0_*", 0.4543, 80), ("images/*Sa-0.94*", 0.4908, 80), ("images/*.fits", 0.6, 160)],
)
def test_sample_images_have_their_known_flux(pattern, flux_jy, fov_uas):
    summary = survey(find_library(next(SHARED.glob(pattern)))).summary()
    assert summary["flux_jy"] == pytest.approx(flux_jy, abs=1e-4)
    assert summary["fov_uas"] == pytest.approx([fov_uas] * 2, abs=0.01)


@needs_shared
def test_ipole_and_the_movie_give_the_same_visibilities(track):
    def visibilities(path, frame=0):
        pixels, file = read(path, "IQU")
        transform = Transform(file.images.grid, 1e10)
        turn = 288 - stored_jet_angle_deg({"inclination_deg": 163} | file.labels)
        points = transform.reduce(pixels[frame : frame + 1] / pixels[frame, 0].sum())
        return observe_turned(transform, points, track.u, track.v, turn_deg=turn, scale=1)[0]

    movie = visibilities(SHARED / "grmhd-sane-2d" / "Sa+0.94_Rh10.hdf5", 50)
    plain, turned = (visibilities(next(SHARED.glob(f"images/*163_{angle}_*"))) for angle in (0, 40))
    for first, second in ((plain, movie), (turned, movie), (plain, turned)):
        assert np.abs(first - second).max() < 0.03
    # One ray for each pixel scrambles Q and U, but their overall angle survives; a wrong convention is 80° off.
    assert abs(np.degrees(np.angle(np.vdot(plain[1] + 1j * plain[2], turned[1] + 1j * turned[2])))) < 20
