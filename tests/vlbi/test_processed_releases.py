"""The EHT's files as other programs save them, through a model of the files themselves."""

from dataclasses import replace

import numpy as np
import pytest

import visinfer
from devkit.inputs import APRIL_6, SHARED, build, write_yaml
from tests.support import TINY_MLP, needs_shared
from tests.vlbi.writers import by_ehtim, by_pyuvdata
from visinfer.vlbi.ehtim_bridge import quiet_ehtim
from visinfer.vlbi.matching import match_rows
from visinfer.vlbi.reading import read_observation

pytestmark = needs_shared
AWKWARD, RELEASE = SHARED / "awkward", sorted(SHARED.glob("m87-2017/*.uvfits"))
SAME = ["two-subarrays", "if-offset", "source-table", "obsra-zero", "negative-ra", "array-centre", "stations-moved"]
SAME += ["antenna-columns", "one-date", "no-if-axis", "uu-l", "gzipped", "ehtim-text"]


def awkward(name):
    return read_observation(next(AWKWARD.glob(f"{name}.*")))


def model_for(files, recipe, folder):
    recipe = replace(recipe, coverages=[read_observation(file).coverage for file in files])
    config = TINY_MLP | {"epochs": 12, "learning_rate": 0.01}
    space = write_yaml(folder / "space.yaml", families={"mlp": config})
    visinfer.sweep(space, build("bundled", recipe, folder / "data").location, folder.name)
    return visinfer.load_model(folder.name)


@pytest.fixture(scope="module")
def model(cluster, recipe, tmp_path_factory):
    return model_for([AWKWARD / "clean.uvfits"], recipe, tmp_path_factory.mktemp("awkward"))


def spin(model, observation):
    return visinfer.infer(model, observation).observations[0].parameters["spin"].median


@pytest.mark.parametrize("name", SAME)
def test_another_layout_gives_the_same_rows_and_estimate(model, name):
    found, clean = awkward(name), awkward("clean")
    assert (found.coverage.stations, len(found.coverage)) == (clean.coverage.stations, 91)
    assert found.coverage.is_like(clean.coverage)
    np.testing.assert_allclose(found.visibilities, clean.visibilities, atol=1e-5)
    assert spin(model, found) == pytest.approx(spin(model, clean), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "noisier"), [("averaged-60s", 1), ("averaged-300s", 1), ("no-inttim", 1), ("nan-in-one-hand", 1.41)]
)
def test_fewer_or_coarser_records_agree_within_their_errors(model, name, noisier):
    found, clean = awkward(name), awkward("clean")
    assert found.coverage.scan.tolist() == clean.coverage.scan.tolist()
    assert (np.abs(found.visibilities - clean.visibilities) < 1.5 * found.coverage.sigma_jy).all()
    assert np.median(found.coverage.sigma_jy / clean.coverage.sigma_jy) == pytest.approx(noisier, rel=0.03)
    assert spin(model, found) == pytest.approx(spin(model, clean), abs=0.02)


def test_a_flagged_baseline_is_gone_and_counted(model):
    found, clean = awkward("flag-table"), awkward("clean")
    kept = clean.coverage.baselines != "AP-LM"
    np.testing.assert_allclose(found.visibilities, clean.visibilities[:, kept])
    (counts,) = visinfer.infer(model, found).observations[0].rows
    assert (counts.read, counts.flagged) == (793, {"in the flag table": 47})


def test_merged_bands_are_aligned_or_refused_by_name():
    found, low = awkward("bands-interleaved"), awkward("clean")
    high = read_observation(next(SHARED.glob("m87-2017/*100_hi*")))
    assert found.coverage.baselines.tolist() == high.coverage.baselines.tolist()
    both = [np.abs(match_rows(each.coverage, low.coverage).place(each).visibilities[0]) for each in (found, high)]
    mean, strong = (np.abs(low.visibilities[0]) + both[1]) / 2, both[1] > 10 * low.coverage.sigma_jy
    np.testing.assert_allclose(both[0][strong], mean[strong], rtol=0.05)
    assert np.median(found.coverage.sigma_jy) < 0.8 * np.median(low.coverage.sigma_jy)
    with pytest.raises(visinfer.VisinferError, match=r"merged bands, at 227\.1 and 229\.1 GHz"):
        awkward("bands-merged")


@pytest.mark.parametrize("pattern", [APRIL_6.name, "*101*ALMArot*", "*2018_112*", "*3C279*"])
def test_it_reads_what_ehtim_reads(pattern):
    file = next(SHARED.glob(f"*/{pattern}"))
    with quiet_ehtim() as ehtim:
        theirs = read_observation(ehtim.obsdata.load_uvfits(str(file), polrep="circ", trial_speedups=True))
    ours = read_observation(file)
    assert ours.coverage.is_like(theirs.coverage)
    np.testing.assert_allclose(ours.visibilities, theirs.visibilities, atol=1e-6)


@pytest.mark.slow
def test_the_eight_files_keep_their_spins_through_pyuvdata_and_ehtim(cluster, recipe, tmp_path):
    model = model_for(RELEASE, recipe, tmp_path)
    for number, file in enumerate(RELEASE):
        seconds = (60, 120, 300, 600)[number // 2]
        saved = [
            by_pyuvdata(file, tmp_path / f"{number}a.uvfits", lambda each: each.conjugate_bls("ant2<ant1")),
            by_ehtim(file, tmp_path / f"{number}b.uvfits", lambda each, seconds=seconds: each.avg_coherent(seconds)),
            by_ehtim(file, tmp_path / f"{number}.txt"),
        ]
        assert [spin(model, each) for each in saved] == pytest.approx([spin(model, file)] * 3, abs=0.05)


def test_bands_that_were_averaged_unaligned_are_refused_and_those_averaged_apart_are_found(model):
    with quiet_ehtim() as eh:
        low, high = (eh.obsdata.load_uvfits(str(next(SHARED.glob(f"m87-2017/*100_{b}*")))) for b in ("lo", "hi"))
        mixed = eh.obsdata.merge_obs([low.copy(), high.copy()], force_merge=True)
        for each in (low, high, mixed):
            each.add_scans()
        low, high, mixed = (each.avg_coherent(0, scan_avg=True) for each in (low, high, mixed))
    with pytest.raises(visinfer.VisinferError, match="two dishes of one site disagree"):
        visinfer.infer(model, mixed)
    high.data["time"] += 1e-5
    low.data = np.concatenate([low.data, high.data])
    assert read_observation(low).coverage.frequency_hz == pytest.approx(228.07e9, rel=2e-4)
