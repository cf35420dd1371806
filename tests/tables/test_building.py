import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from devkit.inputs import blobs, build, write_ipole, write_manifest, write_movie
from visinfer.errors import VisinferError
from visinfer.io.location import Location
from visinfer.library.discovery import find_library
from visinfer.simulation.simulator import Simulator
from visinfer.tables.building import Builder
from visinfer.tables.dataset import Dataset
from visinfer.vlbi.sky import RAD_PER_UAS


def movies(folder, count):
    paths = [folder / f"{number}.hdf5" for number in range(count)]
    for number, path in enumerate(paths):
        if not path.exists():
            write_movie(path, blobs(number, (3, 20 + number, 20 + number)), pixel_uas=40 / (20 + number))
    return write_manifest(
        folder, [{"path": path.name, "spin": number / 10, "r_high": 1 + number} for number, path in enumerate(paths)]
    )


def remaining(library, recipe, out):
    blocks = Builder(find_library(library), recipe, Location.of(out), overwrite=False, update=True).blocks()
    return [entry.name for block in blocks for entry in block.entries]


def visibilities(dataset):
    chunk = dataset.chunks(["eht-2017"], Simulator.of(dataset.recipe.source, "realistic"))[0]()
    return chunk.values.real + 1j * chunk.values.imag


def test_tables_open_in_plain_pandas_and_carry_their_version(dataset):
    table = pd.read_parquet(dataset.location.path)
    assert len(table) == 450 * 5 * 2
    assert np.stack(table.query("coverage == 'eht-2017'")["real"].iloc[0]).shape == (
        3,
        len(dataset.recipe.coverages[0]),
    )
    drawn, fixed = table.query("draw > 0"), table.query("draw == 0")
    assert set(zip(fixed["position_angle_deg"], fixed["theta_g_uas"], strict=True)) == {(288, 3.622)}
    assert (drawn["position_angle_deg"].std(), drawn["theta_g_uas"].mean()) == pytest.approx((10, 3.8), rel=0.15)
    shard = next(name for name in dataset.description.sizes if name.startswith("coverage="))
    assert json.loads(pq.read_schema((dataset.location / shard).path).metadata[b"visinfer"])["format_version"] == 2


@pytest.mark.parametrize(("inclination_deg", "row"), [(163, 30), (17, 10)])
def test_the_approaching_jet_ends_up_at_the_sources_angle(tmp_path, recipe, track, inclination_deg, row):
    frame = np.zeros((1, 41, 41), np.float32)
    frame[0, row, 20] = 1
    write_movie(tmp_path / "jet.hdf5", frame, pixel_uas=1)
    library = write_manifest(tmp_path, [{"path": "jet.hdf5", "spin": 0, "inclination_deg": inclination_deg}])
    values = (
        build(library, recipe, tmp_path / "out").chunks(["eht-2017"], Simulator.of(recipe.source, "none"))[0]().values
    )
    offset = 10 * RAD_PER_UAS * (track.u * np.sin(np.radians(288)) + track.v * np.cos(np.radians(288)))
    np.testing.assert_allclose(values.real[0, 0] + 1j * values.imag[0, 0], np.exp(2j * np.pi * offset), atol=0.01)


def test_an_interrupted_run_is_never_read_and_resumes_from_its_blocks(tmp_path, recipe):
    library, out = movies(tmp_path / "lib", 8), Location.of(tmp_path / "out")
    Builder(find_library(library), recipe, out, overwrite=False, update=False).blocks()[1].observe(recipe, out)
    with pytest.raises(VisinferError, match="unfinished"):
        Dataset.open(out)
    assert pd.read_parquet(out.path).empty
    assert remaining(library, recipe, out) == [f"{number}.hdf5" for number in (0, 1, 4, 5, 6, 7)]
    np.testing.assert_array_equal(
        visibilities(build(library, recipe, out)), visibilities(build(library, recipe, tmp_path / "whole"))
    )


def test_an_update_reads_only_new_files_and_never_drops_old_ones(tmp_path, recipe):
    build(movies(tmp_path / "lib", 4), recipe, tmp_path / "out")
    library = movies(tmp_path / "lib", 6)
    assert remaining(library, recipe, tmp_path / "out") == ["4.hdf5", "5.hdf5"]
    updated = build(library, recipe, tmp_path / "out", update=True)
    np.testing.assert_array_equal(visibilities(updated), visibilities(build(library, recipe, tmp_path / "whole")))
    with pytest.raises(VisinferError, match="would drop"):
        build(movies(tmp_path / "lib", 2), recipe, tmp_path / "out", update=True)


def test_nothing_is_overwritten_unasked_or_by_a_failed_run(tmp_path, recipe):
    library = movies(tmp_path / "lib", 4)
    before = visibilities(build(library, recipe, tmp_path / "out"))
    with pytest.raises(VisinferError, match="--overwrite"):
        build(library, recipe, tmp_path / "out")
    with pytest.raises(VisinferError, match="is not a dataset"):
        build(library, recipe, library, overwrite=True)
    (library / "3.hdf5").write_bytes(b"")
    with pytest.raises(VisinferError, match="empty"):
        build(library, recipe, tmp_path / "out", overwrite=True)
    np.testing.assert_array_equal(visibilities(Dataset.open(tmp_path / "out")), before)
    (tmp_path / "out" / "notes.txt").write_text("mine")
    assert len(build(movies(library, 2), recipe, tmp_path / "out", overwrite=True).frames) == 6
    assert len(pd.read_parquet(tmp_path / "out" / "coverage=eht-2017")) == 6 * 3
    assert (tmp_path / "out" / "notes.txt").exists()


def test_faults_are_listed_together_and_skipping_them_is_recorded(tmp_path, recipe):
    library, out = movies(tmp_path / "lib", 8), tmp_path / "out"
    (library / "1.hdf5").write_bytes((library / "1.hdf5").read_bytes()[:900])
    write_movie(library / "3.hdf5", blobs(0, (3, 20, 20)) * np.array([1, np.nan, 1])[:, None, None])
    write_movie(library / "5.hdf5", blobs(0), pixel_uas=1.875 / RAD_PER_UAS)
    (library / "7.hdf5").unlink()
    causes = (
        r"(?s)4 of 8.*1.hdf5: .*truncated.*3.hdf5: frame 1 has NaN.*5.hdf5: implausible.*1.875.*7.hdf5: no such file"
    )
    with pytest.raises(VisinferError, match=causes):
        build(library, recipe, out)
    assert remaining(library, recipe, out) == ["1.hdf5", "3.hdf5", "5.hdf5", "7.hdf5"]
    dataset = build(library, recipe, out, skip_bad=True)
    assert (len(dataset.frames), len(dataset.description.skipped), len(pd.read_parquet(out))) == (12, 4, 12 * 3)


def test_a_damaged_or_newer_dataset_is_refused(dataset, tmp_path):
    copy = shutil.copytree(dataset.location.path, tmp_path / "copy")
    next(copy.glob("coverage=*/*.parquet")).write_bytes(b"PAR1")
    with pytest.raises(VisinferError, match="missing or truncated"):
        Dataset.open(copy)
    (copy / "_dataset.json").write_text('{"format_version": 99}')
    with pytest.raises(VisinferError, match="format version 99"):
        Dataset.open(copy)


@pytest.mark.parametrize("name", ["_staging/draft.tex", "_blocks/notes.json", "_dataset.json", "coverage=x/a.parquet"])
def test_a_folder_that_only_looks_like_a_dataset_is_left_alone(tmp_path, recipe, name):
    Location.of(tmp_path / "proj" / name).write(b"{}")
    with pytest.raises(VisinferError, match="is not a dataset"):
        build(movies(tmp_path / "lib", 2), recipe, tmp_path / "proj", overwrite=True)
    assert list(Location.of(tmp_path / "proj").files()) == [name]


def test_a_users_files_inside_a_datasets_own_folders_stay(tmp_path, recipe):
    library, mine = movies(tmp_path / "lib", 2), ["_staging/a.tex", "_blocks/a.json", "coverage=eht-2017/a.csv"]
    out = build(library, recipe, tmp_path / "out").location
    for name in mine:
        (out / name).write(b"mine")
    build(movies(library, 3), recipe, out, overwrite=True)
    assert [(out / name).read() for name in mine] == [b"mine"] * 3


@pytest.mark.parametrize("change", [{"jet_angle_deg": 90}, {"pixel_uas": 2.1}, {"Q": 0.2}, {"U": -0.1}], ids=str)
def test_the_fingerprint_follows_the_content_and_not_the_files(tmp_path, recipe, change):
    def fingerprint(name, jet_angle_deg=180, pixel_uas=2.0, Q=0.1, U=0.1):
        i = blobs(0, (2, 20, 20))
        write_movie(tmp_path / name / "a.hdf5", i, pixel_uas=pixel_uas, Q=Q * i, U=U * i)
        library = write_manifest(tmp_path / name, [{"path": "a.hdf5", "spin": 0, "jet_angle_deg": jet_angle_deg}])
        return build(library, replace(recipe, stokes="IQU"), library / "out").fingerprint

    assert fingerprint("first") == fingerprint("again") != fingerprint("changed", **change)


def test_an_update_sees_a_change_of_the_same_size_and_time_in_a_library_of_one_file(tmp_path, recipe):
    def observed(seed, out):
        os.utime(write_ipole(tmp_path / "a.h5", blobs(seed, (4, 20, 20))), (0, 0))
        return visibilities(build(tmp_path / "a.h5", recipe, out, update=True))

    before = observed(0, tmp_path / "out")
    after = observed(1, tmp_path / "out")
    assert not np.allclose(before, after)
    np.testing.assert_array_equal(after, observed(1, tmp_path / "fresh"))
