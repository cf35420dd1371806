import numpy as np
import pytest

from devkit.inputs import blobs, write_ipole, write_manifest, write_movie
from visinfer.errors import VisinferError
from visinfer.library.discovery import find_library
from visinfer.library.patterns import labels_in, patterns_for
from visinfer.library.survey import survey

M87_2020 = "Ma+0.5/M_6.2e9/i_163_PA_0/Rhigh_1/f_230/image_Ma+0.5_1156_163_0_230.e9_6.2e9_5.61134e+24_1_320_320.h5"


@pytest.mark.parametrize(
    ("path", "pattern", "labels"),
    [
        (
            M87_2020,
            None,
            {"state": "MAD", "spin": 0.5, "inclination_deg": 163, "rotcam_deg": 0, "r_high": 1, "dump": 1156},
        ),
        (
            "230GHz/Ma0_w5/img_s05008_Rh40_i150.h5",
            "sgra",
            {"state": "MAD", "spin": 0, "dump": 5008, "r_high": 40, "inclination_deg": 150},
        ),
        (
            "A_a-0.9_1e-5_Rlow1_Rhigh160_inc17_freq230_dump7_time70_res400.h5",
            None,
            {"spin": -0.9, "r_low": 1, "r_high": 160, "inclination_deg": 17, "dump": 7, "time_m": 70},
        ),
        ("/x/a-0.5/Rhigh_160/f (1).h5", "a{spin}/Rhigh_{r_high}/*.h5", {"spin": -0.5, "r_high": 160}),
    ],
)
def test_labels_come_from_paths(path, pattern, labels):
    assert labels_in(path, patterns_for(pattern)) == labels


def test_sources_may_differ_by_rounding_and_no_more(tmp_path):
    write_ipole(tmp_path / "a.h5", blobs(0), spin=0.9375)
    summary = survey(find_library(write_manifest(tmp_path, [{"path": "A.H5", "spin": 0.94}]))).summary()
    assert (summary["labels"]["spin"], summary["labels"]["simulation"]) == ([0.9375], ["a+0.94"])
    with pytest.raises(VisinferError, match=r"spin is 0.9 in the manifest, but 0.9375 in the header"):
        survey(find_library(write_manifest(tmp_path, [{"path": "a.h5", "spin": 0.9}])))


def test_frames_are_ordered_in_time_and_holes_gaps_and_duplicates_are_found(tmp_path):
    for name, time_m in {"z": 0, "y": 10, "x": 20, "w": 50, "v": 60}.items():
        write_ipole(tmp_path / f"{name}.h5", blobs(time_m), time_m=time_m)
    write_ipole(
        tmp_path / "other.h5",
        blobs(0),
        spin=-0.5,
        r_high=40,
        fov_uas=(160, 160),
        changes={"header/camera/thetacam": 17},
    )
    found = survey(find_library(tmp_path))
    assert found.frames["file"].tolist()[:5] == ["z.h5", "y.h5", "x.h5", "w.h5", "v.h5"]
    summary = found.summary()
    assert (summary["simulations"], summary["gaps"], summary["duplicates"]) == (2, 1, ["other.h5[0]"])
    assert summary["holes"] == [{"spin": -0.5, "r_high": 10}, {"spin": 0.9375, "r_high": 40}]
    assert "spin" in summary["leaks"]["orientation"]
    assert "spin" in summary["leaks"]["field of view"]


def test_the_bundled_library_is_whole_and_leaks_only_what_goes_with_the_spins_sign():
    summary = survey(find_library("bundled")).summary()
    assert (summary["frames"], summary["simulations"], summary["fov_uas"], summary["holes"]) == (6363, 9, [80, 80], [])
    assert summary["leaks"] == {"orientation": ["inclination_deg", "spin"], "field of view": []}
    assert "not good enough" in summary["limits"]


def test_polarised_and_unpolarised_solutions_are_never_mixed(tmp_path):
    write_ipole(tmp_path / "a.h5", blobs(0))
    write_ipole(tmp_path / "b.h5", blobs(1), changes={"pol": np.zeros((24, 20, 5))})
    with pytest.raises(VisinferError, match="--solution unpol"):
        survey(find_library(tmp_path))
    assert survey(find_library(tmp_path), "unpol").summary()["flux_jy"] == pytest.approx(0.525)


def test_two_spellings_of_a_simulation_are_one_simulation(tmp_path):
    rows = [
        {"path": write_movie(tmp_path / f"{n}.hdf5", blobs(n)).name, "simulation": name}
        for n, name in enumerate(["Run A", "run a"])
    ]
    assert survey(find_library(write_manifest(tmp_path, rows))).summary()["simulations"] == 1


def test_a_simulation_name_for_each_r_high_does_not_split_one_fluid_run(tmp_path):
    def simulations(cells):
        rows = [
            {"path": f"{n}.hdf5", "simulation": name, "spin": 0.5, "r_high": r} for n, (name, r) in enumerate(cells)
        ]
        for number, row in enumerate(rows):
            write_movie(tmp_path / row["path"], blobs(number))
        return survey(find_library(write_manifest(tmp_path, rows))).summary()["labels"]["simulation"]

    assert simulations([("Rh1", 1), ("Rh10", 10)]) == ["a+0.5"]
    assert simulations([("A", 1), ("A", 10), ("B", 1)]) == ["A", "B"]


@pytest.mark.parametrize(("column", "cause"), [({"inclination_deg": 2.845}, "radians"), ({"rotcam": 40}, "rotcam_deg")])
def test_an_angle_without_a_clear_unit_is_refused(tmp_path, column, cause):
    with pytest.raises(VisinferError, match=cause):
        find_library(write_manifest(tmp_path, [{"path": "a.h5"} | column]))
