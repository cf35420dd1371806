import socket

import pytest

import visinfer
from tests.io.test_lease import holder
from tests.support import cli
from visinfer.cluster.slurm import free_port
from visinfer.registry.store import artifact_folder


def test_sqlite_serves_one_machine_at_a_time(swept, home):
    with holder(home / "mlflow.db.users", socket.gethostname()):
        visinfer.load_model("tiny")
    with holder(home / "mlflow.db.users", "node7"), pytest.raises(visinfer.VisinferError, match=r"node7.*PostgreSQL"):
        visinfer.load_model("tiny")


@pytest.mark.parametrize(
    ("uri", "folder"),
    [
        ("postgresql://db/x", "/storage/artifacts/m"),
        ("mysql+pymysql://db/x", "/storage/artifacts/m"),
        ("sqlite+pysqlite:////store/x.db?timeout=9", "/store/artifacts/m"),
        ("http://127.0.0.1:5000", None),
    ],
)
def test_a_database_never_leaves_models_in_the_current_folder(monkeypatch, uri, folder):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    monkeypatch.setenv("VISINFER_STORAGE", "/storage")
    assert artifact_folder("m") == folder


def test_a_database_that_is_down_gets_one_line_without_its_password():
    done = cli("inspect", "m", env={"MLFLOW_TRACKING_URI": f"postgresql://me:hunter2@127.0.0.1:{free_port()}/x"})
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "Connection refused" in done.stderr
    assert "hunter2" not in done.stderr
