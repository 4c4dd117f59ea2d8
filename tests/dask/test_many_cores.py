"""The stages that a local scan adds on many cores change nothing."""

import numpy as np
import pyarrow as pa
import pytest

import streamclust
from streamclust.io.gather import Columns
from tests.support import blobs, identical, write


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize(("n_rows", "width"), [(1003, 8), (40_000, 19), (77, 300)])
def test_columns_that_are_transposed_together_keep_their_places(kind, n_rows, width):
    rows = np.random.default_rng(0).integers(200, size=(n_rows, width)).astype(kind)
    columns = [pa.array(column) for column in rows.T]
    if width > 8:
        columns[9] = columns[9].cast(pa.uint8())
    out = np.empty((n_rows - 5, width), kind)
    assert Columns([column[2:] for column in columns]).copy(3, out)
    assert (out == rows[5:]).all()

    rows[n_rows // 2, 3] = np.nan
    columns[3] = pa.array(rows[:, 3], from_pandas=True)
    assert not Columns([column[2:] for column in columns]).copy(3, out)
    np.testing.assert_array_equal(out, rows[5:])


def test_sixteen_threads_give_the_bits_of_one(tmp_path):
    rows = blobs(150_000, np.random.default_rng(0).uniform(0, 20, (4, 16)))[0]
    rows[::97, 5] = np.nan
    path = write(tmp_path / "t.parquet", rows)
    one, many = (streamclust.fit(path, 4, metric="cosine", n_jobs=n) for n in (1, 16))
    assert identical(one.summary, many.summary)
    assert one.state.learned.counts == many.state.learned.counts
