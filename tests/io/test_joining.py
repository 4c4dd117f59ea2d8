"""Labels join back to their source: kept values stay as they are, unless they are formulas."""

import csv
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import streamclust
from streamclust.errors import InputError, OutputError, StreamclustWarning

IDS = ["-Kx3", "@user", "+4412", "-a_B-9", "@zoë.b", "+1 (555) 010-0100", "-1.5e+3", "-", "a=b"]
FORMULAS = ["=1+1", "=A1", " =1", "\t=1", "-2+3", "@SUM(A1:A2)", "+cmd|x!A0", "-a\n(1)"]


def kept_in(path, table, keep, delimiter=","):
    n_rows = len(next(iter(table.values())))
    streamclust.fit(table | {"a": np.arange(n_rows)}, 1, keep=keep, labels=path)
    with path.open(newline="", encoding="utf-8") as file:
        return list(zip(*csv.reader(file, delimiter=delimiter), strict=True))[1:-2]


@pytest.mark.parametrize(("name", "delimiter"), [("labels.csv", ","), ("labels.tsv", "\t")])
def test_ids_stay_as_they_are(tmp_path, name, delimiter):
    assert kept_in(tmp_path / name, {"@key": IDS}, ["@key"], delimiter) == [("@key", *IDS)]


def test_formulas_are_escaped_and_their_columns_named(tmp_path):
    plain = IDS[: len(FORMULAS)]
    table = {"note": FORMULAS, "key": plain, "=name": plain}
    with pytest.warns(StreamclustWarning, match="text in '=name', 'note' that"):
        found = kept_in(tmp_path / "labels.csv", table, list(table))
    escaped = [f"'{text}" for text in FORMULAS]
    assert found == [("note", *escaped), ("key", *plain), ("'=name", *plain)]


@pytest.fixture
def monthly():
    months = pd.period_range("2020-01", periods=20, freq="M")
    return pd.DataFrame({"a": np.random.default_rng(0).normal(size=20), "month": months})


def test_periods_in_a_frame_are_dates(scan, monthly, tmp_path):
    for data in (monthly, pa.table(monthly)):
        assert "'month' (dates or times)" in scan(data).said
    with pytest.raises(OutputError, match="CSV cannot"):
        streamclust.fit(monthly, 1, keep="month", labels=tmp_path / "labels.csv")


@pytest.mark.parametrize("suffix", ["parquet", "feather"])
def test_periods_are_dates_where_pandas_is_not_loaded(monthly, tmp_path, suffix):
    data, labels = tmp_path / f"t.{suffix}", tmp_path / "labels.parquet"
    getattr(monthly, f"to_{suffix}")(data)
    command = ["-m", "streamclust", "fit", data, "-k", "1", "--keep", "month", "-o", labels]
    run = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    assert "'month' (dates or times)" in run.stderr
    assert pd.read_parquet(labels)["month"].equals(monthly["month"])


@pytest.mark.parametrize("name", ["t.parquet", "t.arrow", "t.arrows"])
def test_integers_that_store_another_type_are_no_numbers(scan, save, name):
    address = pa.field("host", pa.uint32(), metadata={"ARROW:extension:name": "example.ipv4"})
    table = pa.table([[0.5, 1.5], [1, 2]], schema=pa.schema([("a", pa.float64()), address]))
    for data in (table, save(name, table)):
        assert scan(data).names == ["a"]
        with pytest.raises(InputError, match=r"'host'.* an extension type"):
            scan(data, columns="host")
