import json
import os
import signal
import subprocess
import time
from ipaddress import ip_address

import pandas as pd
import psutil
import pytest

from devkit.inputs import command
from tests.support import cli
from visinfer.reports.page import csv_file


def test_infer_prints_one_json_document_and_loads_no_ray_tensorflow_or_ehtim(swept, mock_file):
    done = cli("infer", "tiny/1", mock_file, "--json", env={"PYTHONPROFILEIMPORTTIME": "1"})
    (found,) = json.loads(done.stdout)["observations"]
    assert (found["file"], found["verdict"]) == (str(mock_file), "consistent with the library")
    assert found["parameters"]["r_high"]["lower"] <= found["parameters"]["r_high"]["median"]
    lines = done.stderr.splitlines()
    assert all(line.startswith("import time:") for line in lines)
    assert not {"ray", "tensorflow", "ehtim"} & {line.rpartition("|")[2].strip() for line in lines}


def test_inspect_tells_the_kinds_apart(swept, library, mock_file, dataset):
    found = json.loads(cli("inspect", library, mock_file, dataset.location, "tiny/1", "--json").stdout)
    assert [each["kind"] for each in found] == ["library", "observation", "dataset", "model"]
    assert (found[0]["frames"], found[0]["labels"]["r_high"], found[1]["scans"]) == (450, [1, 20, 160], 26)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["inspect", "nothing.uvfits"], "nothing.uvfits: no such file"),
        (["infer", "tinny", "x.uvfits"], "did you mean 'tiny'"),
        (["sweep", "default", "--data", ".", "--name", "x"], "is not a dataset"),
    ],
)
def test_bad_input_gets_one_line_and_a_failing_exit(swept, tmp_path, arguments, cause):
    done = cli(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert cause in done.stderr


def test_an_ascii_terminal_gets_every_result(swept, mock_file):
    for arguments in (["infer", "tiny/1", mock_file, "--no-report"], ["evaluate", "tiny/1", "--no-baselines"]):
        done = cli(*arguments, env={"PYTHONIOENCODING": "ascii"})
        assert (done.returncode, done.stdout.isascii(), "\\" in done.stdout) == (0, True, True), done.stderr


def test_a_repeated_option_is_refused():
    done = cli("evaluate", "tiny/1", "--coverage", "high", "--coverage=eht-2017")
    assert done.returncode == 2
    assert "--coverage is given 2 times, and takes one value" in done.stderr


def test_a_local_sweep_stays_on_loopback_and_leaves_nothing_after_ctrl_c(dataset, tiny_space, tmp_path):
    arguments = command("sweep", tiny_space, "--data", dataset.location, "--name", "x", "--trials", 50)
    environment = os.environ | {"VISINFER_HOME": str(tmp_path)}
    # A shell starts background jobs with Ctrl-C ignored, which a child inherits.
    options = {"start_new_session": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(arguments, env=environment, stderr=subprocess.PIPE, text=True, **options) as sweep:
        while not list(tmp_path.rglob("checkpoints/*.npz")):
            assert sweep.poll() is None
            time.sleep(0.5)
        started = psutil.Process(sweep.pid).children(recursive=True)
        sockets = [each for each in psutil.net_connections() if each.pid in {sweep.pid, *(p.pid for p in started)}]
        os.killpg(sweep.pid, signal.SIGINT)
        assert "Traceback" not in sweep.communicate(timeout=60)[1]
    addresses = {ip_address(end.ip) for each in sockets for end in (each.laddr, each.raddr) if end}
    assert addresses
    assert all((getattr(address, "ipv4_mapped", None) or address).is_loopback for address in addresses)
    assert sweep.returncode == 130
    assert not [p for p in psutil.wait_procs(started, timeout=3)[1] if p.status() != psutil.STATUS_ZOMBIE]


def test_text_stays_text_in_a_spreadsheet():
    assert csv_file(pd.DataFrame({"file": ["=1+1"], "spin": [-0.5]})).decode().splitlines()[1] == "'=1+1,-0.5"
