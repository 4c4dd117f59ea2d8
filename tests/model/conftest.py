import functools
import http.server
import threading

import numpy as np
import pytest

from tests.support import blobs, write


@pytest.fixture
def days(tmp_path):
    """Three files of the same four groups, in a folder of their own."""
    folder = tmp_path / "landing"
    folder.mkdir()
    parts = np.split(blobs(90_000)[0], 3)
    return [write(folder / f"day{day}.parquet", rows, 4000) for day, rows in enumerate(parts)]


@pytest.fixture
def web(tmp_path, monkeypatch):
    """The URL of `tmp_path`, on a server on loopback that serves no ranges."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
