"""Files whose memory must be known before they are read."""

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import feather

from streamclust.errors import OptionError
from streamclust.io import choose_columns, open_source
from streamclust.io.formats import footer, ipc, parquet, windows
from streamclust.io.inputs import Request
from streamclust.options import Options
from streamclust.options.engine import ProcessCap

ROWS = np.random.default_rng(0).normal(size=(2500, 100))
WIDE = {f"c{place}": column for place, column in enumerate(ROWS.T)}


def test_wide_parquet_is_read_in_windows(scan, save, monkeypatch):
    path = save("t.parquet", {"name": list(map(str, range(2500))), **WIDE}, row_group_size=1100)
    paged = open_source(path).leader.buffer_bytes(Request(tuple(WIDE)))
    monkeypatch.setattr(parquet, "_PAGES_BYTES", 0)
    monkeypatch.setattr(windows, "_WINDOW_BYTES", 300_000)
    monkeypatch.setattr(windows, "_SLAB_BYTES", 200_000)
    found = scan(path, keep=["name"], batch_rows=256)
    assert_array_equal(found.rows, ROWS)
    assert found.kept["name"] == list(map(str, range(2500)))
    assert found.source.leader.buffer_bytes(Request(tuple(WIDE))) < paged / 5


def test_repeated_long_text_comes_in_short_chunks(save):
    path = save("t.parquet", {"doc": ["x" * 10_000] * 2000})
    chunks = open_source(path).leader.read(Request(verbatim=("doc",)))
    assert max(chunk.data.nbytes for chunk in chunks) < 5 << 20


@pytest.mark.parametrize("compression", ["uncompressed", "lz4", "zstd"])
def test_an_arrow_file_tells_its_sizes_unread(tmp_path, compression):
    table = pa.table({"text": ["x" * 500] * 2500, "none": pa.nulls(2500), "a": np.zeros(2500)})
    feather.write_feather(table, tmp_path / "t", compression=compression, chunksize=2000)
    with pa.OSFile(str(tmp_path / "t")) as stored:
        first, last = footer.batch_headers(stored)
        assert (first.n_rows, last.n_rows) == (2000, 500)
        assert first.is_compressed == (compression != "uncompressed")
        if first.is_compressed:
            assert 16_000 < footer.unpacking_bytes(stored, first, table.schema, [2]) < 17_000


def test_a_large_compressed_batch_is_read_or_refused_unread(scan, tmp_path, monkeypatch):
    feather.write_feather(pa.table(WIDE), path := tmp_path / "t.feather", chunksize=1000)
    monkeypatch.setattr(ipc, "_LARGE_BATCH_BYTES", 1000)
    assert_array_equal(scan(path).rows, ROWS)
    with pytest.raises(OptionError, match="shorter batches"):
        choose_columns(open_source(path, Options(memory=ProcessCap(301 * 10**6))))


@pytest.mark.parametrize("kind", [pa.string_view(), pa.dictionary(pa.int32(), pa.string())])
def test_shared_text_does_not_shorten_batches(scan, kind):
    texts = pa.array([f"{row:0100}" for row in range(60_000)]).cast(kind)
    found = scan(pa.table({"a": np.zeros(60_000), "t": texts}), keep=["t"], batch_rows=6000)
    assert len(found.batches) == 10
