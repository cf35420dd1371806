import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits

import visinfer
from devkit.inputs import APRIL_6, build, write_yaml
from tests.support import TINY_MLP, needs_shared
from visinfer.registry.store import client, experiment_id, tracking_uri
from visinfer.vlbi.reading import read_observation


@pytest.fixture(scope="module")
def model(swept):
    return visinfer.load_model("tiny/1")


def numbers(model, file):
    parameters = visinfer.infer(model, file).observations[0].parameters
    return [value for each in parameters.values() for value in (each.median, each.lower, each.upper)]


def disguise(source, target):
    """Random phases for each station and scan, half of the baselines reversed, and the rows shuffled."""
    rng = np.random.default_rng(0)
    with fits.open(source) as hdus:
        groups = hdus[0].data
        first, second = np.divmod(groups.par("BASELINE").astype(int), 256)
        times, at = np.unique(groups.par("DATE"), return_inverse=True)
        scan = np.concatenate([[0], np.cumsum(np.diff(times) * 24 > 0.0165)])[at]
        phase, swap = rng.uniform(0, 7, (scan.max() + 1, 20)), rng.random(len(groups)) < 0.5
        values = (groups.data[..., :2, 0] + 1j * groups.data[..., :2, 1]).T * np.exp(
            1j * (phase[scan, first] - phase[scan, second])
        )
        values = np.where(swap, values.conj(), values).T
        groups.data[..., :2, 0], groups.data[..., :2, 1] = values.real, values.imag
        groups["BASELINE"][swap] = (256 * second + first)[swap]
        for name in ("UU---SIN", "VV---SIN"):
            groups[name][swap] *= -1
        hdus.writeto(target)
    with fits.open(target) as hdus:
        start, size, count = hdus[0].fileinfo()["datLoc"], hdus[0].size, len(hdus[0].data)
    content = np.fromfile(target, np.uint8)
    content[start : start + size] = rng.permutation(content[start : start + size].reshape(count, -1)).ravel()
    content.tofile(target)
    return target


def test_station_phases_row_order_and_baseline_direction_change_nothing(model, mock_file, tmp_path):
    disguised = disguise(mock_file, tmp_path / "disguised.uvfits")
    assert np.abs(read_observation(disguised).visibilities - read_observation(mock_file).visibilities).max() > 0.5
    assert numbers(model, disguised) == pytest.approx(numbers(model, mock_file), abs=1e-3)


@needs_shared
def test_the_real_file_gives_one_estimate_in_every_disguise_and_format(cluster, dataset, tmp_path):
    recipe = replace(dataset.recipe, coverages=[read_observation(APRIL_6).coverage], stokes="I")
    space = write_yaml(tmp_path / "space.yaml", families={"mlp": TINY_MLP | {"epochs": 24, "learning_rate": 0.01}})
    visinfer.sweep(space, build("bundled", recipe, tmp_path / "data").location, "real")
    model = visinfer.load_model("real")
    for file in (disguise(APRIL_6, tmp_path / "d.uvfits"), APRIL_6.with_suffix(".csv"), APRIL_6.with_suffix(".txt")):
        assert numbers(model, file) == pytest.approx(numbers(model, APRIL_6), abs=1e-3)


def keep(observation, rows):
    return replace(
        observation, coverage=observation.coverage.select(rows), visibilities=observation.visibilities[:, rows]
    )


def test_each_file_finds_its_coverage_also_with_flagged_rows(model, library, mock_file, high_band_plan, tmp_path):
    low = read_observation(mock_file)
    flagged = keep(low, np.char.find(low.coverage.baselines, "SM") < 0)
    found = visinfer.infer(
        model, [*visinfer.mock(library, high_band_plan, tmp_path / "high.uvfits").files, flagged, low]
    ).observations
    assert [each.coverage for each in found] == ["high", "eht-2017", "eht-2017"]
    assert found[1].rows_used < 0.9 * found[2].rows_used
    assert found[1].parameters["spin"].median == pytest.approx(found[2].parameters["spin"].median, abs=0.15)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda c: replace(c, ra_hours=12.9, source="3C279"), "observes '3C279', 5.66° from M87"),
        (lambda c: replace(c, frequency_hz=345e9), "is at 345.00 GHz"),
        (lambda c: replace(c, scan_times_h=c.scan_times_h + 10), r"in scans at \d\d:\d\d, .* UTC"),
        (lambda c: replace(c, stations=("NEW", *c.stations[1:]), positions_m=c.positions_m * 1.01), "station NEW"),
        (lambda c: replace(c, positions_m=c.positions_m * 1.01), "station AA, which is 64 km from the model's"),
        (lambda c: replace(c, sigma_jy=10 * c.sigma_jy), "10.0 times"),
    ],
)
def test_other_data_are_refused_with_the_command_that_fixes_it(model, mock_file, change, cause):
    observation = read_observation(mock_file)
    with pytest.raises(visinfer.VisinferError, match=f"{cause}.*visinfer observe"):
        visinfer.infer(model, replace(observation, coverage=change(observation.coverage)))


def test_too_little_of_a_track_is_refused_by_what_it_lacks(model, mock_file):
    observation = read_observation(mock_file)
    rows = (observation.coverage.scan < 9) & (np.char.find(observation.coverage.baselines, "LM") < 0)
    with pytest.raises(visinfer.VisinferError, match=r"lacks the station\(s\) JC, LM, SM and 17 of the 26 scans"):
        visinfer.infer(model, keep(observation, rows))


def test_every_row_is_accounted_for_in_the_result_and_the_report(model, mock_file, tmp_path):
    with fits.open(mock_file) as hdus:
        hdus[0].data.data[:3, ..., 0] = np.nan
        hdus[0].data.data[40, ..., 2] /= 100
        hdus.writeto(tmp_path / "a.uvfits")
    result = visinfer.infer(model, tmp_path / "a.uvfits", out=tmp_path)
    (found,), (described,) = result.observations, visinfer.inspect(tmp_path / "a.uvfits")
    (counts,) = found.rows
    assert counts.read - 3 - counts.merged - sum(counts.unused.values()) == found.rows_used
    assert (counts.read, counts.flagged) == (described["rows_read"], described["rows_flagged"])
    for words in ("3 with a missing value", "1 over 3 times as noisy as in training", "under 0.1 Gλ"):
        assert words in Path(result.report).read_text()


def noisier(observation, rows):
    coverage = observation.coverage
    return replace(observation, coverage=replace(coverage, sigma_jy=coverage.sigma_jy * np.where(rows, 100, 1)))


def test_one_noisy_station_is_refused_and_a_few_noisy_rows_count_as_flagged(model, mock_file):
    observation = read_observation(mock_file)
    with pytest.raises(visinfer.VisinferError, match=r"thermal noise at LM is 100\.0 times"):
        visinfer.infer(model, noisier(observation, np.char.find(observation.coverage.baselines, "LM") >= 0))
    few = np.arange(len(observation.coverage)) % 10 == 0
    assert numbers(model, noisier(observation, few)) == numbers(model, keep(observation, ~few))
    assert numbers(model, noisier(observation, few)) != numbers(model, observation)


def test_the_pooled_result_lies_among_its_files_and_is_no_narrower(model, library, tmp_path):
    labels = {"spin": 0.5, "r_high": 20}
    made = [visinfer.mock(library, "eht-2017", tmp_path / f"{n}.uvfits", labels=labels, seed=n) for n in range(4)]
    result = visinfer.infer(model, [each.files[0] for each in made])
    pooled, own = result.pooled["spin"], [each.parameters["spin"] for each in result.observations]
    assert min(each.median for each in own) < pooled.median < max(each.median for each in own)
    assert pooled.upper - pooled.lower >= min(each.upper - each.lower for each in own)


def test_the_report_stands_alone_keeps_names_as_text_and_is_logged(model, mock_file, tmp_path):
    hostile = shutil.copy(mock_file, tmp_path / '<b onload="x">$^{$.uvfits')
    result = visinfer.infer(model, [hostile, mock_file], out=tmp_path / "out")
    page = Path(result.report).read_text()
    assert "<b onload" not in page
    assert "&lt;b onload" in page
    assert page.count('src="') == page.count('src="data:') == len(list((tmp_path / "out").glob("*.pdf"))) == 5
    run = client().search_runs([experiment_id("tiny")], "tags.stage = 'infer'")[0]
    assert run.data.tags["model_version"] == "1"
    assert "report.html" in [file.path for file in client().list_artifacts(run.info.run_id)]


def test_mlflows_own_loader_gives_the_same_answer_in_a_fresh_process(model, mock_file, tmp_path):
    code = "import sys, mlflow; model = mlflow.pyfunc.load_model('models:/tiny/1')\n"
    code += "print(model.predict([sys.argv[1]]).to_json(orient='records'))"
    environment = os.environ | {"MLFLOW_TRACKING_URI": tracking_uri()}
    (row,) = json.loads(subprocess.check_output([sys.executable, "-c", code, mock_file], env=environment, cwd=tmp_path))
    assert [
        row[f"{name}_{key}"] for name in ("spin", "r_high") for key in ("median", "lower", "upper")
    ] == pytest.approx(numbers(model, mock_file))


def test_a_new_report_replaces_the_old_ones_figures_and_nothing_else(model, mock_file, tmp_path):
    observation = read_observation(mock_file)
    assert visinfer.infer(model, [observation, replace(observation, mock_noise=None)], out=tmp_path).pooled is None
    (tmp_path / "mine.pdf").write_text("mine")
    visinfer.infer(model, replace(observation, visibilities=20 * observation.visibilities), out=tmp_path)
    assert sorted(file.stem for file in tmp_path.glob("*.pdf")) == ["calibration", "mine", "nearest"]
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(visinfer.VisinferError, match="did not write"):
        visinfer.infer(model, observation, out=tmp_path)
