"""Damaged files give a result or a `VisinferError`, and nothing else. `--hypothesis-profile fuzz` tries many more."""

import gzip
from contextlib import suppress

import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st

from devkit.inputs import ROOT, blobs, write_ipole, write_manifest, write_movie
from tests.vlbi.files import flag_table, hdus_of, track
from tests.vlbi.test_uvfits import M87, sources
from tests.vlbi.writers import by_ehtim
from visinfer.errors import VisinferError
from visinfer.library.discovery import find_library
from visinfer.library.survey import survey
from visinfer.search.space import load_space
from visinfer.vlbi.ehtim_bridge import quiet_ehtim
from visinfer.vlbi.reading import read_observation
from visinfer.vlbi.sky import RAD_PER_UAS

RELEASE_TABLE = """#SRC:M87,DATE(MJD):57849,FREQ:227.0707GHz
#time(UTC),T1,T2,U(lambda),V(lambda),Iamp(Jy),Iphase(d),Isigma(Jy)
1.0,AA,PV,-4e9,-4e9,0.1,170,0.004
1.0,AA,LM,1e9,-3e9,0.2,10,0.005
"""
NAMES = [
    "movie.hdf5",
    "ipole.h5",
    "image.fits",
    "image.txt",
    "stack.npy",
    "manifest.csv",
    "data.uvfits",
    "data.csv",
    "data.tables",
    "data.txt",
    "data.gz",
    "image.npz",
    "space.yaml",
]


@pytest.fixture(scope="module")
def originals(tmp_path_factory, mock_file):
    folder = tmp_path_factory.mktemp("originals")
    write_movie(folder / "movie.hdf5", blobs(0, (2, 8, 8)))
    write_ipole(folder / "ipole.h5", blobs(0, (1, 8, 8)))
    fits.PrimaryHDU(blobs(0)[0], fits.Header({"CDELT1": -1e-9, "CDELT2": 1e-9})).writeto(folder / "image.fits")
    with quiet_ehtim() as ehtim:
        ehtim.image.Image(blobs(0, (8, 8)), 2 * RAD_PER_UAS, 12.5, 12.4).save_txt(str(folder / "image.txt"))
    np.save(folder / "stack.npy", blobs(0, (2, 8, 8)))
    (folder / "data.uvfits").write_bytes(mock_file.read_bytes())
    hdus = hdus_of(track(records=2).in_ifs(0, 2e9), channels=2, SOURCE=[3] * 210)
    fits.HDUList([*hdus, sources(M87), flag_table({"ANTS": (1, 2)})]).writeto(folder / "data.tables")
    (folder / "data.gz").write_bytes(gzip.compress(mock_file.read_bytes()))
    by_ehtim(mock_file, folder / "data.txt")
    np.savez(folder / "image.npz", I_nu=blobs(0, (8, 8)) / 1e3, width=[20.0], frequency=[230e9])
    write_manifest(folder, [{"path": "image.npz"}]).joinpath("manifest.csv").rename(folder / "npz.csv")
    write_manifest(folder, [{"path": "stack.npy", "spin": 0.5, "pixel_uas": 2}])
    (folder / "data.csv").write_text(RELEASE_TABLE)
    (folder / "space.yaml").write_bytes((ROOT / "search_spaces" / "default.yaml").read_bytes())
    return folder


def read(path):
    if path.stem == "data":
        assert np.isfinite(read_observation(path).visibilities).all()
    elif path.stem == "space":
        assert load_space(path).families
    else:
        library = {".npy": path.parent, ".npz": path.parent / "npz.csv"}.get(path.suffix, path)
        assert np.isfinite(survey(find_library(library)).summary()["flux_jy"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES)
@given(
    edits=st.lists(
        st.tuples(
            st.floats(0, 1), st.binary(min_size=1, max_size=3) | st.sampled_from([b"-", b"9", b",", b"\n", b"nan"])
        ),
        max_size=4,
    ),
    kept=st.just(1) | st.floats(0, 1),
)
def test_damage_never_escapes_as_another_error(originals, name, edits, kept):
    path = originals / name
    original = path.read_bytes()
    damaged = bytearray(original)
    for place, new in edits:
        start = int(place**2 * len(original))  # mostly in the header
        damaged[start : start + len(new)] = new
    path.write_bytes(damaged[: int(kept * len(damaged))])
    try:
        with suppress(*[VisinferError] * bool(edits or kept < 1)):
            read(path)
    finally:
        path.write_bytes(original)


def test_a_zero_byte_in_a_manifests_path_is_named(tmp_path):
    (tmp_path / "manifest.csv").write_text("path,spin\na\0.npy,0\n")
    with pytest.raises(VisinferError, match="line 2: the path holds a zero byte"):
        find_library(tmp_path)
