"""Several binary files in one, as `cat` leaves them, are read whole or refused."""

import gzip
import io
import sys

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

from streamclust.errors import InputError

ROWS = np.random.default_rng(0).normal(size=(300, 2))


def stored(kind, rows, names="ab", **options):
    sink = io.BytesIO()
    words = pa.array(
        [f"{value:.0f}" + "x" for value in rows[:, 0]], pa.string()
    ).dictionary_encode()
    table = pa.table({**dict(zip(names, rows.T, strict=True)), "word": words})
    if kind == "npy":
        np.save(sink, rows)
    elif kind == "parquet":
        parquet.write_table(table, sink, **options)
    else:
        new = pa.ipc.new_stream if kind == "arrows" else pa.ipc.new_file
        with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
            writer.write_table(table, 70)
    return sink.getvalue()


@pytest.fixture
def deliver(tmp_path, monkeypatch):
    def deliver(content, kind, way="file"):
        if way == "pipe":
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
            return "-"
        path = tmp_path / f"t.{kind}{'.gz' * (way == 'gzip')}"
        path.write_bytes(gzip.compress(content) if way == "gzip" else content)
        return path

    return deliver


@pytest.mark.parametrize("way", ["file", "gzip", "pipe"])
@pytest.mark.parametrize("options", [{}, {"compression": "zstd"}])
def test_all_arrow_streams_are_read(scan, deliver, way, options):
    parts = [stored("arrows", rows, **options) for rows in np.split(ROWS, [0, 100, 100])]
    found = scan(deliver(b"".join(parts), "arrows", way), keep=["word"])
    assert_array_equal(found.rows, ROWS)
    assert found.kept["word"] == [f"{value:.0f}x" for value in ROWS[:, 0]]


def test_an_old_stream_and_one_without_its_end_mark_are_read(scan, deliver):
    for content in (stored("arrows", ROWS, use_legacy_format=True), stored("arrows", ROWS)[:-8]):
        assert_array_equal(scan(deliver(content, "arrows")).rows, ROWS)


@pytest.mark.parametrize("way", ["file", "gzip", "pipe"])
@pytest.mark.parametrize(
    ("kind", "rest", "cause"),
    [
        ("arrows", stored("arrows", ROWS, "ba"), "columns differ"),
        ("arrows", stored("arrows", ROWS)[:-100], "middle of a message"),
        ("arrows", stored("arrow", ROWS), "other bytes follow"),
        ("arrows", b"\n", "other bytes follow"),
        ("npy", stored("npy", ROWS), "further arrays"),
        ("npy", b"\n", "other bytes follow"),
    ],
    ids=range(6),
)
def test_anything_else_after_a_stream_or_an_array_is_refused(scan, deliver, way, kind, rest, cause):
    with pytest.raises(InputError, match=cause):
        scan(deliver(stored(kind, ROWS) + rest, kind, way))


@pytest.mark.parametrize(
    ("kind", "rest", "cause"),
    [
        ("arrow", stored("arrow", -ROWS), "several files"),
        ("arrow", stored("arrow", ROWS[:0]), "several files"),
        ("arrow", stored("arrows", ROWS), "other bytes follow"),
        ("parquet", stored("parquet", ROWS), "several files"),
    ],
    ids=range(4),
)
def test_anything_after_a_footer_is_refused(scan, deliver, kind, rest, cause):
    with pytest.raises(InputError, match=cause):
        scan(deliver(stored(kind, ROWS) + rest, kind))
