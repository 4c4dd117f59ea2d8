"""A lazy polars frame is a source that can be scanned again, and is never collected whole."""

import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.io.plugins import register_io_source

import streamclust
from streamclust.errors import InputError
from streamclust.io.inputs import Request
from streamclust.io.opening.behind import files_behind
from streamclust.io.opening.sources import open_source
from tests.support import blobs, write


def test_it_gives_the_model_and_the_labels_of_its_rows(tmp_path):
    rows, groups = blobs(2000)
    path = write(tmp_path / "t.parquet", rows, kind=groups.astype(str))
    query = pl.scan_parquet(path).with_columns(a=2 * pl.col("a"))
    options = {"where": "kind <> '0'", "keep": "kind"}
    lazy = streamclust.fit(query, 3, labels=tmp_path / "lazy.parquet", **options)
    whole = streamclust.fit(query.collect(), 3, labels=tmp_path / "whole.parquet", **options)
    assert (lazy.centers == whole.centers).all()
    assert pq.read_table(tmp_path / "lazy.parquet") == pq.read_table(tmp_path / "whole.parquet")
    assert (lazy.predict(query) == whole.predict(query.collect())).all()


def test_the_query_runs_only_a_little_ahead():
    frame, made = pl.DataFrame({"a": range(Request.rows)}), []

    def batches(*_):
        for index in range(2000):
            made.append(index)
            yield frame

    chunks = open_source(register_io_source(batches, schema=frame.schema)).read(Request(("a",)))
    for _ in range(20):
        next(chunks)
    assert 20 <= len(made) < 1000
    chunks.close()


def test_every_file_of_a_scan_is_seen(tmp_path):
    paths = [tmp_path / f"{name}.parquet" for name in "abcd"]
    for path in paths:
        write(path, blobs(10)[0])
    for scanned in (paths, tmp_path, tmp_path / "*.parquet"):
        assert files_behind(pl.scan_parquet(scanned).select("a")) == paths


def test_a_query_that_fails_is_an_input_error(tmp_path):
    for query in (pl.LazyFrame({"a": [1]}).select("b"), pl.scan_parquet(tmp_path / "none.parquet")):
        with pytest.raises(InputError, match="Cannot run the lazy frame"):
            streamclust.fit(query, 2)
