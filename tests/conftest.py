import os

import pytest
from hypothesis import settings

import visinfer
from devkit.inputs import build, small_library, write_yaml
from tests.support import TINY_MLP
from visinfer.cluster.session import ray_session
from visinfer.simulation.source import load_source
from visinfer.tables.recipe import Recipe
from visinfer.vlbi.reading import read_coverage

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.register_profile("fuzz", max_examples=1000, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS", "VISINFER_STORAGE"):
        os.environ.pop(name, None)
    folder = tmp_path_factory.mktemp("home")
    os.environ["VISINFER_HOME"] = str(folder)
    return folder


@pytest.fixture(scope="session")
def cluster(home):
    with ray_session():
        yield


@pytest.fixture(scope="session")
def source():
    return load_source()


@pytest.fixture(scope="session")
def track(source):
    return read_coverage("eht-2017", source.pointing)


@pytest.fixture(scope="session")
def recipe(source, track):
    return Recipe(source, [track], [], draws=2, stokes="I", seed=0)


@pytest.fixture(scope="session")
def high_band_plan(tmp_path_factory):
    stations = ["AA", "AP", "AZ", "JC", "LM", "PV"]
    times = {"start_h": 2, "stop_h": 7, "cadence_s": 1800, "integration_s": 240}
    return write_yaml(
        tmp_path_factory.mktemp("plan") / "high.yaml", stations=stations, mjd=57853, frequency_ghz=229.07, **times
    )


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return small_library(tmp_path_factory.mktemp("library"))


@pytest.fixture(scope="session")
def dataset(library, source, track, high_band_plan, tmp_path_factory):
    recipe = Recipe(source, [track, read_coverage(high_band_plan, source.pointing)], [], draws=4, stokes="IQU", seed=0)
    return build(library, recipe, tmp_path_factory.mktemp("data") / "set")


@pytest.fixture(scope="session")
def tiny_space(tmp_path_factory):
    rates = {"learning_rate": {"low": 4e-3, "high": 2e-2, "log": True}, "epochs": 24}
    return write_yaml(tmp_path_factory.mktemp("space") / "tiny.yaml", trials=3, families={"mlp": TINY_MLP | rates})


@pytest.fixture(scope="session")
def swept(cluster, dataset, tiny_space):
    """The model `tiny/1`."""
    return visinfer.sweep(tiny_space, dataset.location, "tiny")


@pytest.fixture(scope="session")
def mock_file(library, tmp_path_factory):
    path = tmp_path_factory.mktemp("mock") / "mock.uvfits"
    visinfer.mock(library, "eht-2017", path, labels={"spin": 0.5, "r_high": 20}, seed=1)
    return path
