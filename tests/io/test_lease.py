import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from visinfer.errors import VisinferError
from visinfer.io import lease
from visinfer.io.lease import Lease
from visinfer.io.location import Location

HOLDER = """
import socket, sys
from visinfer.io import lease
from visinfer.io.location import Location
lease.RENEW_S, socket.gethostname = 0.1, lambda: sys.argv[2]
with lease.Lease(Location.of(sys.argv[1]), str):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(lease, "RENEW_S", 0.1)
    monkeypatch.setattr(lease, "EXPIRY_S", 2)


def holder(folder, host):
    process = subprocess.Popen([sys.executable, "-c", HOLDER, folder, host], stdin=-1, stdout=-1)
    process.stdout.readline()
    return process


@pytest.mark.parametrize("host", [lease.socket.gethostname(), "node7"])
def test_a_live_holder_is_respected_and_a_killed_one_is_not(tmp_path, host):
    with holder(tmp_path, host) as process:
        with pytest.raises(VisinferError, match=f"process {process.pid} on {host}"), Lease(Location.of(tmp_path), str):
            pass
        process.kill()
    with Lease(Location.of(tmp_path), str):
        assert len(list(tmp_path.glob("*.json"))) == 1
    assert not list(tmp_path.iterdir())


def test_of_those_who_arrive_together_exactly_one_holds_it(tmp_path):
    arrived, decided = threading.Barrier(6), threading.Barrier(6)

    def contend(_):
        arrived.wait()
        try:
            with Lease(Location.of(tmp_path), str):
                return decided.wait() >= 0
        except VisinferError:
            return decided.wait() < 0

    with ThreadPoolExecutor(6) as pool:
        assert [sum(pool.map(contend, range(6))) for _ in range(3)] == [1] * 3


def test_a_holder_that_was_taken_for_dead_finds_out(tmp_path):
    with Lease(Location.of(tmp_path), str) as held:
        held.require()
        with held._writing:
            next(tmp_path.glob("*.json")).unlink()
        time.sleep(1)
        with pytest.raises(VisinferError, match="took over"):
            held.require()
