"""Users' own networks."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import visinfer
from devkit.inputs import ROOT, write_yaml
from tests.support import TINY_MLP, cli
from visinfer.analysis.assembly import assemble
from visinfer.analysis.model import Model
from visinfer.errors import VisinferError
from visinfer.io.arrays import read_document
from visinfer.io.location import Location
from visinfer.models.families import from_config
from visinfer.models.layers import Net
from visinfer.models.pack import Pack
from visinfer.registry.store import tracking_uri
from visinfer.search.space import load_space
from visinfer.tables.setup import Setup
from visinfer.training.checks import require_storable
from visinfer.training.fitting import train
from visinfer.training.job import Job

DENSE = "import keras\ndef build(inputs, *, units=4):\n    return {}\n"
FAMILY = """
import keras
from visinfer.models.mlp import Mlp
{}
class build(Mlp):
    def embed(self, net, inputs):
        return {}(super().embed(net, inputs))
"""
TINY_OWN = {
    "mlp": TINY_MLP,
    "queries": {"build": "attention.py:build", "inputs": "tokens", "width": 4, "queries": 1, "epochs": 1},
    "convolution": {"build": "convolution.py:build", "inputs": "tokens", "filters": 2, "stride": 16, "epochs": 2},
}


@pytest.fixture
def job(dataset, tmp_path):
    def made(code, **settings):
        (tmp_path / "mine.py").write_text(code)
        space = load_space(write_yaml(tmp_path / "s.yaml", families={"mine": {"build": "mine.py:build"} | settings}))
        setup = Setup(dataset, space.protocol, space.protocol.find_targets(dataset.frames), "eht-2017")
        job = Job(setup, space.longest()[0], "eht-2017", 0, Location.of(tmp_path))
        require_storable(job)
        return job

    return made


@pytest.mark.parametrize(
    ("code", "settings", "cause"),
    [
        (DENSE.format("inputs"), {"unit": 3}, "did you mean 'units'"),
        ("def build(inputs, *, units): pass", {}, "needs a value for units"),
        ("def make(inputs): pass", {}, "unknown name 'build'; use make"),
        ("def build(inputs:\n", {}, "mine.py: line 1"),
        ("import absent_package", {}, "mine.py, line 1: ModuleNotFoundError"),
        (DENSE.format("keras.layers.Conv1D(units, 3)(inputs)"), {}, "mine.py, line 3: ValueError"),
        (DENSE.format("keras.Model(inputs, inputs)"), {}, "must return one Keras tensor"),
        (DENSE.format("keras.ops.mean(inputs)"), {}, "must keep the first axis"),
        (DENSE.format("inputs"), {"build": "other.py:build"}, "other.py"),
        (DENSE.format("inputs"), {"build": "no_such_module:build"}, "no module 'no_such_module'"),
        (DENSE.format("inputs"), {"window": 3}, "goes with `inputs: pooled-window`"),
        (FAMILY.format("", "keras.layers.Dense(self.width)"), {}, "weights that would not be stored"),
        (FAMILY.format("LAYER = keras.layers.LayerNormalization()", "LAYER"), {}, "weights that would not be stored"),
    ],
)
def test_a_fault_is_named_before_any_training(job, code, settings, cause):
    with pytest.raises(VisinferError, match=cause):
        job(code, **settings)


def test_a_file_brings_those_that_it_imports_and_takes_lists_and_windows(job, tmp_path):
    (tmp_path / "parts.py").write_text(
        "import keras\ndef stack(sizes): return keras.Sequential(list(map(keras.layers.Dense, sizes)))"
    )
    code = "from parts import stack\ndef build(inputs, layerSizes):\n"
    code += "    assert inputs.shape[1] == 3\n    return stack(layerSizes)(inputs)"
    made = job(code, layerSizes=[[5, 2], [3]], inputs="pooled-window", window=3, epochs=1)
    (tmp_path / "parts.py").unlink()
    train(made)
    pack = Pack.from_document(read_document(made.result))
    assert (pack.weights["output.kernel"].shape, pack.family.definition.sources) == ((5, 6, 4), {})
    assert np.ptp(pack.weights["network.0.kernel"], axis=0).min() > 0


def test_a_model_whose_code_reads_a_changed_file_is_refused(job, tmp_path):
    np.save(tmp_path / "scale.npy", 1.0)
    layer = f"keras.layers.Lambda(lambda x: x * float(numpy.load('{tmp_path}/scale.npy')))(inputs)"
    made, file = job("import numpy\n" + DENSE.format(layer), epochs=1), Location.of(tmp_path / "model.npz")
    train(made)
    assemble(made.setup, [made.pack()]).save(file)
    assert Model.load(file, trust_code=True).family.name == "mine"
    np.save(tmp_path / "scale.npy", 1.1)
    with pytest.raises(VisinferError, match="no longer answers as it did"):
        Model.load(file, trust_code=True)


def test_an_architecture_that_names_other_code_is_not_loaded(job):
    made = job(DENSE.format("keras.layers.Dense(units)(inputs)"))
    inputs = np.zeros((1, 2, 1, 7), np.float32)
    stored = made.family.stored_definition(inputs)
    changed = stored.model_copy(update={"architecture": stored.architecture.replace('"keras.layers"', '"mine"')})
    with pytest.raises(VisinferError, match="is not Keras's own"):
        from_config(made.family.config, changed).hidden(Net({}), inputs)


@pytest.mark.slow
def test_the_examples_are_swept_beside_mlp_and_load_with_their_files_gone(cluster, dataset, mock_file, tmp_path):
    folder = shutil.copytree(ROOT / "examples", tmp_path / "mine")
    assert load_space(folder / "own.yaml").families.keys() == TINY_OWN.keys()
    space = write_yaml(folder / "tiny.yaml", families=TINY_OWN)
    swept = visinfer.sweep(space, dataset.location, "own")
    assert {each.family for each in swept.registered} == set(TINY_OWN)
    shutil.rmtree(folder)

    def spin(reference, *options):
        done = cli("infer", reference, mock_file, "--json", "--no-report", *options)
        return (
            json.loads(done.stdout)["observations"][0]["parameters"]["spin"]["median"] if done.stdout else done.stderr
        )

    here = {
        name: visinfer.infer(f"own@best-{name}", mock_file, trust_code=True).observations[0].parameters["spin"].median
        for name in TINY_OWN
    }
    assert spin("own@best-convolution") == pytest.approx(here["convolution"], abs=1e-5)
    assert "pass --trust-code" in spin("own@best-queries")
    assert spin("own@best-queries", "--trust-code") == pytest.approx(here["queries"], abs=1e-5)

    code = "import mlflow; model = mlflow.pyfunc.load_model('models:/own@best-queries'); "
    code += f"print(model.predict([{str(mock_file)!r}]).spin_median[0])"
    environment = os.environ | {"MLFLOW_TRACKING_URI": tracking_uri(), "VISINFER_TRUST_CODE": "1"}
    served = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert float(served) == pytest.approx(here["queries"], abs=1e-5)

    with pytest.raises(VisinferError, match="--trust-code"):
        visinfer.ensemble("own@best-mlp", configs=3, seeds=1)
    mixed = visinfer.ensemble("own@best-mlp", configs=3, seeds=1, trust_code=True, workers=1)
    assert {each["family"] for each in mixed.configs} == set(TINY_OWN)
    assert visinfer.attribute("own@best-convolution", by="station").groups[0]["delta_mse"]["spin"]
