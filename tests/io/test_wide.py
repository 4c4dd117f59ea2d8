"""Files whose memory must be known before they are read."""

import io
import sys

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import feather
from pyarrow import parquet as pq

from streamclust.errors import OptionError
from streamclust.io.choosing.numeric import choose_columns
from streamclust.io.formats import footer, ipc, parquet, thrift, windows
from streamclust.io.inputs import Request
from streamclust.io.opening.sources import open_source
from streamclust.io.sizes import running_bytes
from streamclust.options import Options

ROWS = np.random.default_rng(0).normal(size=(2500, 100))
WIDE = {f"c{place}": column for place, column in enumerate(ROWS.T)}


def test_wide_parquet_is_read_in_windows(scan, save, monkeypatch):
    path = save("t.parquet", {"name": list(map(str, range(2500))), **WIDE}, row_group_size=1100)
    paged = open_source(path).first_nonempty.buffer_bytes(Request(tuple(WIDE)))
    monkeypatch.setattr(parquet, "_PAGES_BYTES", 0)
    monkeypatch.setattr(windows, "_WINDOW_BYTES", 300_000)
    monkeypatch.setattr(windows, "_SLAB_BYTES", 200_000)
    found = scan(path, keep=["name"], batch_rows=256)
    assert_array_equal(found.rows, ROWS)
    assert found.kept["name"] == list(map(str, range(2500)))
    assert found.source.first_nonempty.buffer_bytes(Request(tuple(WIDE))) < paged / 5


def test_repeated_long_text_comes_in_short_chunks(save):
    path = save("t.parquet", {"doc": ["x" * 10_000] * 2000})
    chunks = open_source(path).first_nonempty.read(Request(verbatim=("doc",)))
    assert max(chunk.data.nbytes for chunk in chunks) < 5 << 20


@pytest.mark.parametrize("compression", ["uncompressed", "lz4", "zstd"])
def test_an_arrow_file_tells_its_sizes_unread(tmp_path, compression):
    table = pa.table({"text": ["x" * 500] * 2500, "none": pa.nulls(2500), "a": np.zeros(2500)})
    feather.write_feather(table, tmp_path / "t", compression=compression, chunksize=2000)
    with pa.OSFile(str(tmp_path / "t")) as stored:
        first, last = footer.file_headers(stored)
        assert (first.n_rows, last.n_rows) == (2000, 500)
        assert first.is_compressed == (compression != "uncompressed")
        if first.is_compressed:
            assert 16_000 < footer.unpacking_bytes(stored, first, table.schema, [2]) < 17_000


def test_a_large_compressed_batch_is_read_or_refused_unread(scan, tmp_path, monkeypatch):
    feather.write_feather(pa.table(WIDE), path := tmp_path / "t.feather", chunksize=1000)
    monkeypatch.setattr(ipc, "_LARGE_BATCH_BYTES", 1000)
    assert_array_equal(scan(path).rows, ROWS)
    with pytest.raises(OptionError, match="shorter batches"):
        choose_columns(open_source(path, Options(memory=10**6)))


@pytest.mark.parametrize("kind", [pa.string_view(), pa.dictionary(pa.int32(), pa.string())])
def test_shared_text_does_not_shorten_batches(scan, kind):
    texts = pa.array([f"{row:0100}" for row in range(60_000)]).cast(kind)
    found = scan(pa.table({"a": np.zeros(60_000), "t": texts}), keep=["t"], batch_rows=6000)
    assert len(found.batches) == 10


@pytest.mark.parametrize("way", ["file", "pipe"])
def test_a_stream_s_large_compressed_batch_is_refused_unread(tmp_path, monkeypatch, way):
    table, path = pa.table({"a": np.zeros(5_000_000)}), tmp_path / "t.arrows"
    with pa.ipc.new_stream(
        path, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")
    ) as writer:
        writer.write_table(table[:10_000])
        writer.write_table(table)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    source = open_source(path if way == "file" else "-", Options(memory="120MB"))
    before = pa.default_memory_pool().total_bytes_allocated()
    with pytest.raises(OptionError, match="takes 40MB at once"):
        list(source.read(Request(("a",))))
    assert pa.default_memory_pool().total_bytes_allocated() - before < 10**6


def test_a_large_footer_is_planned_for_or_refused_unread(save):
    path = save("t.parquet", WIDE, row_group_size=25)
    length = int.from_bytes(path.read_bytes()[-8:-4], "little")
    assert thrift.count_column_chunks(path.read_bytes()[-8 - length :]) == 100 * 100
    few_groups = open_source(save("u.parquet", WIDE)).first_nonempty.buffer_bytes(Request(("c0",)))
    assert open_source(path).first_nonempty.buffer_bytes(Request(("c0",))) > few_groups + 8 * length
    with pytest.raises(OptionError, match="longer row groups"):
        choose_columns(open_source(path, Options(memory="5MB")))


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_the_headers_of_pages_add_up_to_their_column(save, version):
    texts = [f"{row:0200}" for row in range(20_000)]
    path = save("t.parquet", {"t": texts}, data_page_version=version)
    leaf = pq.read_metadata(path).row_group(0).column(0)
    with pa.OSFile(str(path)) as stored:
        found = list(thrift.pages(stored, leaf))
    assert sum(page.n_values for page in found if not page.is_dictionary) == len(texts)
    unpacked = sum(page.unpacked_bytes for page in found)
    assert unpacked == pytest.approx(leaf.total_uncompressed_size, rel=0.01)


@pytest.mark.parametrize("is_repeated", [False, True])
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("t.parquet", pa.string()),
        ("t.arrow", pa.large_string()),
        ("t.arrow", pa.string_view()),
        ("t.arrow", pa.dictionary(pa.int16(), pa.string())),
    ],
)
def test_text_that_grows_longer_comes_in_small_chunks(scan, save, name, kind, is_repeated):
    texts = ["short"] * 40_000 + [f"x{0 if is_repeated else row:03000}" for row in range(8000)]
    # Each saved batch of views would hold all the text of the array that it is cut from.
    step = 70 if kind == pa.string_view() else len(texts)
    parts = [pa.array(texts[start : start + step]).cast(kind) for start in range(0, 48_000, step)]
    path = save(name, {"a": np.arange(48_000.0), "t": pa.chunked_array(parts)})

    def size(table):
        return sum(map(len, table["t"].to_pylist()))

    for request in (Request(("a", "t")), Request(verbatim=("a", "t"), peek=True)):
        assert max(size(piece.data) for piece in open_source(path).read(request)) < 8 << 20
    found = scan(path, keep=["t"], batch_rows=65_536)
    assert max(size(batch.kept) for batch in found.batches) < 5 << 20
    assert found.kept["t"] == texts
    assert_array_equal(found.rows[:, 0], np.arange(48_000))


def test_the_size_of_each_row_follows_its_text_into_lists_and_structs():
    texts = ["", "abc", None, "x" * 100, "é"]
    lists = [[text, text] for text in texts]
    batch = pa.record_batch({"l": lists, "s": [{"t": text} for text in texts]})[1:]
    lengths = np.array([len((text or "").encode()) for text in texts[1:]])
    assert len(set(np.diff(running_bytes(batch)) - 3 * lengths)) == 1
