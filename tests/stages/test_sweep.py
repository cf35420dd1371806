import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import visinfer
from devkit.inputs import blobs, build, write_manifest, write_movie, write_yaml
from tests.support import TINY_MLP
from visinfer.models.families import from_config
from visinfer.registry.models import register
from visinfer.registry.store import Run, client, experiment_id
from visinfer.tables.protocol import Protocol
from visinfer.tables.setup import Setup


def children(result):
    return client().search_runs([experiment_id(result.name)], f"tags.mlflow.parentRunId = '{result.run_id}'")


def test_a_sweep_is_one_parent_run_with_a_child_for_each_trial(swept):
    runs = children(swept)
    assert sorted(run.info.run_name for run in runs) == ["mlp-000", "mlp-001", "mlp-002"]
    for run in runs:
        assert run.info.status == "FINISHED"
        assert (run.data.params["width"], run.data.tags["device"]) == ("16", "CPU")
        assert set(run.data.metrics) == {"score", "train_loss", "rmse_spin", "r2_spin", "rmse_r_high", "r2_r_high"}
        assert len(client().get_metric_history(run.info.run_id, "train_loss")) >= 12
    assert {"leaderboard.csv", "history.png", "importances.png"} <= {
        file.path for file in client().list_artifacts(swept.run_id)
    }


def test_the_winner_is_registered_for_every_coverage_without_pickle(swept, home):
    assert swept.registered[0].aliases == ["champion", "best-mlp"]
    assert swept.registered[0].scores["score"] == pytest.approx(swept.leaderboard[0]["score"], abs=1e-4)
    assert visinfer.inspect("tiny/1")[0]["coverages"] == ["eht-2017", "high"]
    assert not [file for pattern in ("*.pkl", "pyproject.toml") for file in (home / "artifacts").rglob(pattern)]


def test_a_later_version_takes_the_alias_only_with_a_better_comparable_score(swept):
    model, run = visinfer.load_model("tiny/1")[0], Run.create(experiment_id("contest"), "sweep", {})

    def outcome(score, noise="realistic", comparison="same", **options):
        metadata = model.metadata.model_copy(update={"scores": {"score": score}, "comparison": comparison})
        changed = replace(model, metadata=metadata, protocol=model.protocol.model_copy(update={"noise": noise}))
        found = register(changed, "contest", run, {}, contends=True, **options)
        assert ("champion" in found.aliases) == (visinfer.load_model("contest")[1].version == found.version)
        return found.outcome

    assert "is now contest@champion: it is the first" in outcome(0.1, "thermal", "other")
    assert "is now contest@champion: it can take one real epoch" in outcome(0.7)
    assert "did not become contest@champion: it scores 0.8000 against version 2's 0.7000" in outcome(0.8)
    assert "is now contest@champion: it scores 0.6000" in outcome(0.6)
    assert re.search("did not become.*do not compare", outcome(0.2, comparison="other"))
    assert "is now contest@champion: as asked" in outcome(0.9, promote=True)


def test_scores_compare_only_on_the_same_frames_split_and_noise(dataset):
    def comparison(data=dataset, **changes):
        return Setup(data, Protocol(**changes), [], "eht-2017").fingerprint

    fewer, redrawn = (
        replace(dataset, frames=dataset.frames[1:]),
        replace(dataset, recipe=replace(dataset.recipe, seed=1)),
    )
    others = [comparison(fewer), comparison(redrawn), comparison(noise="thermal"), comparison(split="time")]
    assert len({comparison(), comparison(), *others}) == 5


def test_a_diverging_trial_fails_alone_in_a_streamed_sweep_of_two_families(cluster, dataset, tmp_path):
    families = {"any-coverage": TINY_MLP, "mlp": TINY_MLP | {"learning_rate": 1e30}}
    space = write_yaml(tmp_path / "space.yaml", families=families)
    result = visinfer.sweep(space, dataset.location, "mixed", chunk_mb=8)
    assert [(row["family"], row["status"]) for row in result.leaderboard] == [
        ("any-coverage", "finished"),
        ("mlp", "failed"),
    ]
    assert sorted(run.info.status for run in children(result)) == ["FAILED", "FINISHED"]


def test_a_sweep_whose_trials_all_fail_names_the_cause(cluster, dataset, tmp_path):
    space = write_yaml(tmp_path / "space.yaml", families={"mlp": TINY_MLP | {"learning_rate": 1e30}})
    with pytest.raises(visinfer.VisinferError, match="all 1 trials failed: training diverged"):
        visinfer.sweep(space, dataset.location, "diverging")


@pytest.mark.parametrize("asked", [{"gpus_per_trial": 8}, {"cpus_per_trial": 10_000}, {"accelerator": "H999"}])
def test_an_impossible_request_fails_at_once_and_leaves_nothing_to_resume(cluster, dataset, tiny_space, asked):
    with pytest.raises(visinfer.VisinferError, match="no node can give a trial"):
        visinfer.sweep(tiny_space, dataset.location, "impossible", **asked)
    with pytest.raises(visinfer.VisinferError, match="no unfinished sweep"):
        visinfer.sweep(tiny_space, dataset.location, "impossible", resume=True)


def test_an_ensemble_joins_configs_and_seeds_and_keeps_its_lineage(swept):
    result = visinfer.ensemble("tiny/1", configs=1, seeds=2)
    assert (result.members, result.sweep_run_id) == (2 * 2 * 5, swept.run_id)
    better = result.registered.scores["score"] < swept.registered[0].scores["score"]
    assert ("champion" in result.registered.aliases) == better
    assert client().get_run(result.run_id).data.tags["sweep_run_id"] == swept.run_id


def test_promotion_leaves_no_alias_on_the_old_data(swept):
    model, run = visinfer.load_model("tiny/1")[0], Run.create(experiment_id("promoted"), "sweep", {})
    other = replace(model, packs=[replace(pack, family=from_config({"family": "attention"})) for pack in model.packs])
    for each in (model, other):
        register(each, "promoted", run, {}, contends=each is model)
    corrected = replace(model, metadata=model.metadata.model_copy(update={"comparison": "corrected"}))
    assert "best-attention (version 2)" in register(corrected, "promoted", run, {}, contends=True, promote=True).outcome
    aliases = client().get_registered_model("promoted").aliases
    assert {alias: int(version) for alias, version in aliases.items()} == {"champion": 3, "best-mlp": 3}


def test_any_name_serves_for_a_target_and_a_model_that_learned_nothing_says_so(cluster, recipe, mock_file, tmp_path):
    """Every simulation shows the same frames."""
    write_movie(tmp_path / "all.hdf5", blobs(0, (20, 20, 20)))
    rows = [{"path": shutil.copy(tmp_path / "all.hdf5", tmp_path / f"{n}.hdf5").name, "spin": n / 9} for n in range(5)]
    data = build(write_manifest(tmp_path, [row | {"a*": row["spin"]} for row in rows]), recipe, tmp_path / "data")
    space = write_yaml(tmp_path / "space.yaml", targets=["a*"], families={"mlp": TINY_MLP})
    swept = visinfer.sweep(space, data.location, "nothing")
    own = visinfer.mock(tmp_path, "eht-2017", tmp_path / "own.uvfits").files
    inferred = visinfer.infer("nothing", own, out=tmp_path / "report")
    parameter = inferred.observations[0].parameters["a*"]
    assert (parameter.constrained, parameter.informative) == (False, False)
    others = visinfer.evaluate("nothing", baselines=False), visinfer.attribute("nothing")
    for said in (parameter, *(each.notes for each in (swept, inferred, *others)), Path(inferred.report).read_text()):
        assert "no better than the prior" in str(said)
    assert visinfer.inspect("nothing")[0]["no_better_than_prior"] == ["a*"]


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        ({"families": {"mlp": {}, "attention": {"window": [2, 31]}}}, "window of 31 frames is longer"),
        ({"families": {"mlp": {}, "static": {}}, "only": {"spin": [0, 0.5]}}, "stops early needs 3 simulations"),
        ({"families": {"mlp": {}, "complex-mlp": {}}, "stokes": "IQU"}, "needs a gain-invariant family"),
    ],
)
def test_what_is_bound_to_fail_does_so_before_any_training(dataset, tmp_path, space, cause):
    with pytest.raises(visinfer.VisinferError, match=cause):
        visinfer.sweep(write_yaml(tmp_path / "space.yaml", **space), dataset.location, "doomed")
    assert client().get_experiment_by_name("doomed") is None
