import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

import visinfer
from devkit.inputs import APRIL_6, SHARED
from tests.support import needs_shared


@pytest.fixture
def serve():
    servers = []

    def start(folder):
        servers.append(HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)))
        threading.Thread(target=servers[-1].serve_forever).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@needs_shared
def test_the_release_arrives_whole_and_is_not_fetched_twice(serve, tmp_path):
    assert len(visinfer.fetch("m87-2017", out=tmp_path / "out", mirror=serve(SHARED / "m87-2017")).files) == 8
    assert (tmp_path / "out" / APRIL_6.name).read_bytes() == APRIL_6.read_bytes()
    assert len(visinfer.fetch("m87-2017", out=tmp_path / "out", mirror=serve(tmp_path / "nothing")).files) == 8


def test_a_missing_or_altered_file_is_refused_and_not_kept(serve, tmp_path):
    mirror = serve(tmp_path)
    with pytest.raises(visinfer.VisinferError, match="cannot be downloaded"):
        visinfer.fetch("m87-2017", out=tmp_path / "out", mirror=mirror)
    (tmp_path / "SR1_M87_2017_095_hi_hops_netcal_StokesI.uvfits").write_text("altered")
    with pytest.raises(visinfer.VisinferError, match="checksum"):
        visinfer.fetch("m87-2017", out=tmp_path / "out", mirror=mirror)
    assert not list((tmp_path / "out").iterdir())
