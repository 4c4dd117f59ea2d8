"""Conditions whose meaning rests on a column's type."""

import numpy as np
import pyarrow as pa
import pytest

import streamclust
from streamclust import OptionError
from tests.export.engines import assigned, exported, in_duckdb
from tests.support import as_table, blobs

STEPS = np.arange(600)
TABLE = as_table(
    blobs(600)[0],
    tenths=(STEPS % 5 / 10).astype(np.float32),
    at=pa.array(1_704_067_200 + 3600 * STEPS).view(pa.timestamp("s", "America/New_York")),
)


@pytest.mark.parametrize(
    ("where", "selected"),
    [
        ("abs(tenths) <= 0.3", STEPS % 5 <= 3),
        ("tenths * 10 = 1", STEPS % 5 == 1),
        ('hour("at") < 12', (STEPS - 5) % 24 < 12),
    ],
)
def test_a_model_and_its_query_select_the_rows_that_were_meant(where, selected, tmp_path):
    streamclust.fit(TABLE, 4, columns="a,b", where=where, model=tmp_path / "model")
    model = streamclust.load(tmp_path / "model")
    assert ((model.predict(TABLE) >= 0) == selected).all()
    assert list(in_duckdb(model, TABLE, tmp_path)) == list(assigned(model, TABLE, in_duckdb))


def test_the_ids_cannot_take_the_name_of_an_input(tmp_path):
    with pytest.raises(OptionError, match="which the model reads"):
        exported(streamclust.fit(TABLE, 4, columns="a,b"), tmp_path, "sql", column="a")
