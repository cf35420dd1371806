"""Nothing of a left-out simulation, and no label, may reach a network by a side door."""

import shutil

import numpy as np
import pandas as pd
import pytest

from devkit.inputs import blobs, build, write_manifest, write_movie
from tests.tables.test_building import visibilities
from visinfer.errors import VisinferError
from visinfer.tables.protocol import Protocol


def test_a_simulation_under_two_names_is_one_in_the_frames_and_in_the_shards(tmp_path, recipe):
    for number in range(4):
        write_movie(tmp_path / f"{number}.hdf5", blobs(number, (3, 20, 20)))
    write_movie(tmp_path / "part of 1.hdf5", 1.2 * blobs(1, (3, 20, 20))[1:])
    rows = [{"path": f"{number}.hdf5", "simulation": f"run{number}", "spin": number / 10} for number in range(4)]
    rows.append({"path": "part of 1.hdf5", "simulation": "second", "spin": 0.1})
    rows = [row | {"state": "MAD" if row is rows[-1] else "SANE"} for row in rows]
    dataset = build(write_manifest(tmp_path, [row | {"r_high": 10} for row in rows]), recipe, tmp_path / "out")
    frames, shards = dataset.frames, pd.read_parquet(tmp_path / "out")
    assert sorted(set(frames["simulation"])) == ["run0", "run1", "run2", "run3"]
    assert shards["simulation"].tolist() == frames.set_index("frame")["simulation"][shards["frame"]].tolist()
    assert dataset.description.merged == {"second": "run1"}
    roles = Protocol().make_folds(frames).roles[:, frames["spin"] == 0.1]
    assert (roles == roles[:, :1]).all()


def test_views_of_one_fluid_run_have_one_name_in_the_shards_too(tmp_path, recipe):
    for number in range(2):
        write_movie(tmp_path / f"{number}.hdf5", blobs(number, (3, 20, 20)))
    rows = [{"path": f"{n}.hdf5", "simulation": f"view{n}", "spin": 0.5, "r_high": 1 + n} for n in range(2)]
    dataset = build(write_manifest(tmp_path, rows), recipe, tmp_path / "out")
    assert len({*dataset.frames["simulation"], *pd.read_parquet(tmp_path / "out")["simulation"]}) == 1


@pytest.mark.parametrize("shape", [(40, 40), (20, 40)])
def test_a_field_of_view_that_goes_with_a_label_leaves_no_trace(tmp_path, recipe, shape):
    """One sky, of which the file of the other spin shows more."""
    sky = blobs(0, (1, *shape))
    middle = sky[:, shape[0] // 2 - 10 : shape[0] // 2 + 10, 10:30]
    rows = [
        {"path": write_movie(tmp_path / f"{n}.hdf5", each).name, "spin": n / 2} for n, each in enumerate((sky, middle))
    ]
    dataset = build(write_manifest(tmp_path, rows), recipe, tmp_path / "out")
    fixed = pd.read_parquet(tmp_path / "out").query("draw == 0")
    wide, narrow = (np.stack(row.real)[0] + 1j * np.stack(row.imag)[0] for row in fixed.itertuples())
    np.testing.assert_allclose(wide, narrow, atol=2e-3 * middle.sum())
    assert dataset.description.field.startswith("11.04 × 11.04 GM/c², which fits ")


def test_one_tiny_field_of_view_does_not_cut_away_the_others_rings(tmp_path, recipe):
    rows = [{"path": write_movie(tmp_path / f"{n}.hdf5", blobs(n, (1, n, n))).name, "spin": n / 99} for n in (40, 12)]
    with pytest.raises(VisinferError, match=r"fits 12\.hdf5, and leaves out up to 9\d% .* inside the ring"):
        build(write_manifest(tmp_path, rows), recipe, tmp_path / "out")


def test_an_update_with_a_smaller_field_cuts_the_earlier_files_too(tmp_path, recipe):
    sizes = (30, 30, 20)
    rows = [
        {"path": write_movie(tmp_path / f"lib/{n}.hdf5", blobs(n, (2, size, size))).name, "spin": n / 4}
        for n, size in enumerate(sizes)
    ]
    build(write_manifest(tmp_path / "lib", rows[:2]), recipe, tmp_path / "out")
    updated = build(write_manifest(tmp_path / "lib", rows), recipe, tmp_path / "out", update=True)
    whole = build(shutil.copytree(tmp_path / "lib", tmp_path / "copy"), recipe, tmp_path / "whole")
    np.testing.assert_array_equal(visibilities(updated), visibilities(whole))
    assert updated.fingerprint == whole.fingerprint
