"""URLs, against servers that the tests start on loopback."""

import functools
import http.server
import threading

import fsspec
import pytest
from numpy.testing import assert_array_equal
from pyarrow import fs

from streamclust.errors import InputError


@pytest.fixture
def s3(monkeypatch):
    """A function from a path to its URL on an empty S3 server."""
    moto = pytest.importorskip("moto.server")
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
        monkeypatch.setenv(f"AWS_{name}", "dummy")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    query = (
        f"region=us-east-1&scheme=http&endpoint_override=127.0.0.1:{server.get_host_and_port()[1]}"
        "&allow_bucket_creation=true"
    )
    yield lambda path: f"s3://dummy:secret@{path}?{query}"
    server.stop()


def test_s3_files_folders_and_patterns(scan, save, people, s3):
    filesystem, _ = fs.FileSystem.from_uri(s3("bucket"))
    filesystem.create_dir("bucket")
    uploads = {
        "t/k=1/a.parquet": save("a.parquet", people.table[:100]),
        "t/k=2/b.parquet": save("b.parquet", people.table[100:]),
        "t/_SUCCESS": save("_SUCCESS", ""),
        "t.csv.gz": save("t.csv.gz", people.table),
        "t.arrow": save("t.arrow", people.table),
    }
    for key, path in uploads.items():
        with filesystem.open_output_stream(f"bucket/{key}", compression=None) as stream:
            stream.write(path.read_bytes())
    for name in ("t", "t/*/*.parquet", "t.csv.gz", "t.arrow"):
        found = scan(s3(f"bucket/{name}"))
        assert_array_equal(found.rows[:, :3], people.rows)
        assert found.names[3:] == ([] if name.startswith("t.") else ["k"])
        assert "secret" not in found.said
    with pytest.raises(InputError, match=r"^Cannot read s3://bucket/none: no such file"):
        scan(s3("bucket/none"))


def test_a_folder_through_fsspec(scan, save, people):
    memory = fsspec.filesystem("memory")
    for part in range(2):
        table = people.table.slice(150 * part, 150)
        memory.pipe(f"/people/{part}.parquet", save("t.parquet", table).read_bytes())
    for url in ("memory://people", "memory://people/*.parquet"):
        assert_array_equal(scan(url).rows, people.rows)
    memory.rm("/people", recursive=True)
    with pytest.raises(InputError, match="nonsense"):
        scan("nonsense://x")


def test_http(scan, save, people, tmp_path):
    pytest.importorskip("aiohttp")
    save("t.csv.gz", people.table)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        root = f"http://127.0.0.1:{server.server_port}"
        try:
            assert_array_equal(scan(f"{root}/t.csv.gz?token=secret").rows, people.rows)
            with pytest.raises(InputError, match=r"none\.csv: it was not found"):
                scan(f"{root}/none.csv?token=secret")
        finally:
            server.shutdown()
