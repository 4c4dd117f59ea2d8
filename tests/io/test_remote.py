"""URLs, against servers that the tests start on loopback."""

import base64
import contextlib
import gzip
import http.server
import logging
import pickle
import threading
import traceback
import zipfile
from pathlib import Path
from types import SimpleNamespace

import fsspec
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pyarrow import fs

import streamclust
from streamclust.errors import InputError, StreamclustError
from streamclust.io.opening import web
from streamclust.io.opening.sources import open_source
from streamclust.messages.redaction import redact, redact_quoted

SECRET = "hunter2"


@pytest.fixture
def site(monkeypatch):
    """A server of `body` under any path. `faults` are its next answers to GET: a status, "drop"
    for no answer, or "cut" for half a body."""
    monkeypatch.setattr(web, "RETRY", web.RETRY.new(backoff_factor=0))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    site = SimpleNamespace(
        body=b"", headers={}, ranges=True, chunked=False, faults=[], head_faults=[], requests=[]
    )

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            site.requests.append(self)
            faults = site.faults if self.command == "GET" else site.head_faults
            fault = faults.pop(0) if faults else None
            status, body, headers = 200, site.body, {"Connection": "close", **site.headers}
            self.close_connection = True
            if fault == "drop":
                return
            if self.path.startswith("/moved"):
                status, body, headers["Location"] = 302, b"", f"/t.csv?sig={SECRET}"
            elif isinstance(fault, int):
                status, body = fault, b""
            elif site.ranges and not site.chunked:
                headers["Accept-Ranges"] = "bytes"
                if wanted := self.headers.get("Range"):
                    first, last = map(int, wanted.removeprefix("bytes=").split("-"))
                    status, body = 206, body[first : last + 1]
                    span = f"{first}-{first + len(body) - 1}"
                    headers["Content-Range"] = f"bytes {span}/{len(site.body)}"
            if site.chunked:
                headers["Transfer-Encoding"] = "chunked"
                body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
            else:
                headers["Content-Length"] = len(body)
            self.send_response(status, self.path)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            if self.command == "GET":
                with contextlib.suppress(ConnectionError):
                    self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        site.host = f"127.0.0.1:{server.server_port}"
        site.url = f"http://{site.host}"
        yield site
        server.shutdown()


@pytest.fixture
def csv_site(site, save, people):
    site.body = save("t.csv", people.table).read_bytes()
    return site


@pytest.fixture
def short_ranges(monkeypatch):
    """So that a small file is read as a large one is."""
    monkeypatch.setattr(web, "FIRST_RANGE_BYTES", 1000)
    monkeypatch.setattr(web, "MOST_RANGE_BYTES", 4000)


def file_of(url):
    return open_source(url).inputs[0].file


def failure_of(call, *arguments, **keywords):
    """All that Python would print."""
    with pytest.raises(StreamclustError) as caught:
        call(*arguments, **keywords)
    return "".join(traceback.format_exception(caught.value))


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
        assert ("k" in found.source.schema.names) != name.startswith("t.")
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


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet", "t.arrow", "t.jsonl"])
@pytest.mark.parametrize(
    "chain", ["", "simplecache::", "simplecache://::", "filecache::", "blockcache::"]
)
def test_http(scan, save, people, site, short_ranges, name, chain):
    site.body = save(name, people.table).read_bytes()
    found = scan(f"{chain}http://me:{SECRET}%2F@{site.host}/{name}?token={SECRET}")
    assert_array_equal(found.rows, people.rows)
    assert found.source.name == f"{chain}{site.url}/{name}"
    login = base64.b64encode(f"me:{SECRET}/".encode()).decode()
    assert {request.headers["Authorization"] for request in site.requests} == {f"Basic {login}"}
    assert {request.path for request in site.requests} == {f"/{name}?token={SECRET}"}


def test_members_of_an_archive_are_named_after_it(scan, people, csv_site, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("t.csv", csv_site.body)
    csv_site.body = path.read_bytes()
    found = scan(f"zip://*.csv::http://me:{SECRET}@{csv_site.host}/a.zip")
    assert_array_equal(found.rows, people.rows)
    assert found.source.name == f"{csv_site.url}/a.zip/t.csv"
    assert pickle.loads(pickle.dumps(found.source.inputs[0])).file.first_bytes(4) == b'"id"'
    assert path in open_source(f"zip://*.csv::{path}").paths


@pytest.mark.parametrize("chunked", [False, True])
def test_a_server_without_ranges(scan, save, people, csv_site, short_ranges, chunked):
    csv_site.ranges, csv_site.chunked = False, chunked
    assert not file_of(f"{csv_site.url}/t.csv").can_seek
    assert_array_equal(scan(f"{csv_site.url}/t.csv").rows, people.rows)
    csv_site.body = save("t.parquet", people.table).read_bytes()
    with pytest.raises(InputError, match="put simplecache:: before"):
        scan(f"{csv_site.url}/t.parquet")
    assert_array_equal(scan(f"simplecache::{csv_site.url}/t.parquet").rows, people.rows)


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_a_content_encoding_is_undone_once(scan, people, csv_site, name):
    csv_site.body, csv_site.headers = gzip.compress(csv_site.body), {"Content-Encoding": "gzip"}
    assert_array_equal(scan(f"{csv_site.url}/{name}").rows, people.rows)


def test_a_url_that_is_signed_for_get_alone(scan, people, csv_site):
    csv_site.head_faults = [403]
    found = scan(f"{csv_site.url}/t.csv")
    assert_array_equal(found.rows, people.rows)
    assert found.source.size == len(csv_site.body)


def test_ranges_grow_while_reading_goes_straight_on(site):
    site.body = np.random.default_rng(0).bytes(20 << 20)
    with file_of(f"{site.url}/t.csv").open_stored() as stored:
        assert b"".join(iter(lambda: stored.read(10_000), b"")) == site.body
    assert 9 <= len(site.requests) <= 12


@pytest.mark.parametrize("fault", [503, 429, "drop", "cut"])
@pytest.mark.parametrize("store", ["http", "cache", "s3"])
def test_passing_faults_are_retried(scan, people, csv_site, fault, store):
    csv_site.faults, csv_site.head_faults = [fault] * 2, [fault]
    options = f"region=us-east-1&scheme=http&endpoint_override={csv_site.host}"
    url = {
        "http": f"{csv_site.url}/t.csv",
        "cache": f"simplecache::{csv_site.url}/t.csv",
        "s3": f"s3://dummy:dummy@bucket/t.csv?{options}",
    }[store]
    assert_array_equal(scan(url).rows, people.rows)
    assert not csv_site.faults


@pytest.mark.parametrize("server", [{}, {"ranges": False}, {"chunked": True}])
@pytest.mark.parametrize("chain", ["", "simplecache::"])
def test_half_a_download_is_an_error(scan, people, csv_site, short_ranges, server, chain):
    vars(csv_site).update(server, faults=["cut"] * 99)
    with pytest.raises(InputError, match="connection broke"):
        scan(f"{chain}{csv_site.url}/t.csv")
    csv_site.faults.clear()
    assert_array_equal(scan(f"{chain}{csv_site.url}/t.csv").rows, people.rows)


def test_a_file_that_changes_while_it_is_read_is_an_error(scan, csv_site):
    csv_site.headers["ETag"] = '"1"'
    source = open_source(f"{csv_site.url}/t.csv")
    csv_site.headers["ETag"] = '"2"'
    with pytest.raises(InputError, match="changed while"):
        scan(source)


def test_parts_of_a_download_are_read_apart(site):
    rows = np.random.default_rng(0).integers(1000, size=(5000, 2))
    site.body = b"a,b\n" + b"".join(b"%d,%d\n" % tuple(row) for row in rows)
    parts = pickle.loads(pickle.dumps(open_source(f"{site.url}/t.csv").inputs[0].split(3)))
    assert len(parts) == 3
    assert_array_equal(streamclust.fit(parts, 1).weights, [5000])


def test_the_version_of_a_download(csv_site):
    def version(query="", etag='"1"'):
        csv_site.headers = {"ETag": etag}
        return file_of(f"{csv_site.url}/t.csv?{query}").version

    assert version() == version("sig=a") == version("X-Amz-Date=1&X-Amz-Signature=b")
    assert version() == version("sv=1&se=2&sig=3")
    others = ["", "day=1", "day=2", "page_token=1", "se=1", "expires=1"]
    assert len({*map(version, others), version(etag='"2"')}) == len(others) + 1
    assert version(etag='W/"1"') is version(etag="") is None
    assert {request.command for request in csv_site.requests} == {"HEAD"}


def test_the_version_of_an_object_changes_with_its_bytes(s3):
    filesystem, _ = fs.FileSystem.from_uri(s3("versions"))
    filesystem.create_dir("versions")
    versions = []
    for text in (b"a\n1\n", b"a\n2\n"):
        with filesystem.open_output_stream("versions/t/a.csv") as stream:
            stream.write(text)
        versions += [file_of(s3(f"versions/{name}")).version for name in ("t", "t/a.csv")]
    assert versions[0] == versions[1] != versions[2] == versions[3]


@pytest.mark.parametrize(
    "url",
    [
        "http://me:{secret}@{host}/t.csv",
        "http://{secret}@{host}/t.csv",
        "http://me:a@b {secret}'@{host}/t.csv",
        "http://me:a::{secret}@{host}/t.csv",
        "http://me:{secret}/x@{host}/t.csv",
        "http://me:{secret}#x@{host}/t.csv",
        "http://{host}/my t.csv?{secret}",
        "http://me:[{secret}]@{host}/t.csv",
        "http://{host}/t.csv?sig=a::{secret}",
        "http://{host}/moved.csv",
        "simplecache::http://me:{secret}@{host}/t.csv",
        "zip://*.csv::http://{host}/t.zip?sig={secret}",
        "nonsense://me:{secret}@{host}/t.csv",
        "s3://key:{secret}@bucket/t.csv?{s3}",
        "s3://key:12/{secret}@bucket/t.csv?{s3}",
        "s3://key:a@ {secret}@bucket/t.csv?{s3}",
    ],
)
@pytest.mark.parametrize("fault", [403, "drop"])
def test_a_failure_shows_no_secret(scan, csv_site, caplog, url, fault):
    caplog.set_level(logging.DEBUG)
    csv_site.faults = [403 if url.startswith("s3") else fault] * 99
    s3 = f"region=us-east-1&scheme=http&endpoint_override={csv_site.host}"
    url = url.format(host=csv_site.host, secret=SECRET, s3=s3)
    assert SECRET not in failure_of(scan, url) + caplog.text


@pytest.mark.parametrize("url", ["http://me:{}@127.0.0.1:1/a.csv", "tcp://127.0.0.1:1?sig={}"])
def test_a_url_in_the_wrong_place_shows_no_secret(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = url.format(SECRET)
    np.save("a.npy", np.eye(3))
    assert SECRET not in failure_of(streamclust.load, url)
    assert SECRET not in failure_of(streamclust.fit, Path(url), 2)
    for keyword in ("labels", "scheduler", "columns"):
        assert SECRET not in failure_of(streamclust.fit, "a.npy", 2, **{keyword: url})


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("simplecache://::http://me:pw@host/a.csv", "simplecache://::http://host/a.csv"),
        ("zip://a.csv::s3://key:a/b+c@bucket/a.zip", "zip://a.csv::s3://bucket/a.zip"),
        ("Cannot write https://h/a b.csv?sig=a:b: no.", "Cannot write https://h/a b.csv: no."),
        ("'ftp://me:p w@h/a' and 'http://h#key=1'.", "'ftp://h/a' and 'http://h'."),
        ("/home/http:/me:p@ss@h/a has no column '@x'.", "/home/http:/h/a has no column '@x'."),
        ("at http%3A%2F%2Fme%3Apw%40h%2Fa%3Fsig%3D1", "at http://h/a"),
    ],
)
def test_redaction(text, safe):
    assert redact(text) == redact(safe) == safe


@pytest.mark.parametrize(
    "text",
    [
        "http://host:8080/users/a@b.csv",
        "http://[::1]:80/a@2x.csv",
        "s3://bucket/t=12:30/a@b.csv",
        "/data/a.csv?day=1",
        "Cannot read s3://bucket: it has no column '@x'. Did you mean '#1'?",
    ],
)
def test_text_without_secrets_stays(text):
    assert redact(text) == text


def test_a_library_may_quote_part_of_a_url():
    assert redact_quoted("url: /a?sig=1 ('key:pw@bucket')") == "url: /a ('bucket')"


def test_ingest_keeps_no_secret_and_downloads_an_object_once(site, tmp_path):
    rows = np.random.default_rng(0).normal(size=(100, 2))
    site.body = b"a,b\n" + b"".join(b"%f,%f\n" % tuple(row) for row in rows)
    site.headers["ETag"] = '"1"'
    model = tmp_path / "a.model"
    for run in range(2):
        site.requests.clear()
        streamclust.ingest(model, f"http://me:{SECRET}@{site.host}/t.csv?sig={SECRET}{run}", 2)
    assert {request.command for request in site.requests} == {"HEAD"}
    assert streamclust.load(model).weights.sum() == len(rows)
    assert SECRET.encode() not in model.read_bytes()
