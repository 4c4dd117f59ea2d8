"""Dask arrays and data frames as sources."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import streamclust
from streamclust import InputError
from tests.support import blobs, identical

ROWS = blobs(12_000)[0]
CUTS = [0, 0, 3000, 3000, 9000, 10_000, 12_000, 12_000]  # some partitions are empty


def collection(kind, log=None):
    """Of unknown length. Each partition that is computed adds its number to the file `log`."""

    def part(place, rows):
        if log is not None:
            with log.open("a") as file:
                file.write(str(place))
        names = [f"n{CUTS[place] + row}" for row in range(len(rows))]
        frame = pd.DataFrame(rows, columns=["a", "b"]).assign(name=pd.array(names, "string"))
        return rows if kind == "array" else frame

    parts = [dask.delayed(part)(i, ROWS[CUTS[i] : CUTS[i + 1]]) for i in range(len(CUTS) - 1)]
    if kind == "array":
        return da.concatenate([da.from_delayed(part, (np.nan, 2), float) for part in parts])
    return dd.from_delayed(parts, meta={"a": float, "b": float, "name": "string"})


@pytest.mark.parametrize("kind", ["array", "frame"])
def test_each_partition_is_computed_once_for_a_pass(cluster, kind, tmp_path):
    log, keep = tmp_path / "log", ["name"] if kind == "frame" else []
    on_cluster = {"scheduler": cluster.scheduler_address}
    model = streamclust.fit(collection(kind, log), 4, max_entries=256, **on_cluster)
    assert sorted(log.read_text()) == [*"0123456"]
    assert model.summary.weights.sum() == len(ROWS)
    assert (ROWS[model.summary.row_numbers] == model.summary.exemplars).all()
    assert identical(model.summary, streamclust.fit(collection(kind), 4, max_entries=256).summary)

    log.unlink()
    model.assign(collection(kind, log), tmp_path / "out", keep=keep, **on_cluster)
    assert sorted(log.read_text()) == [*"0123456"]
    assert (
        pq.read_table(tmp_path / "out") == model.assign(collection(kind).compute(), keep=keep).table
    )


def test_an_array_cut_across_its_columns_is_refined_and_ingested(tmp_path):
    array = da.from_array(ROWS, chunks=(5000, 1))
    model = streamclust.fit(array, 4, refine=2)
    assert model.centers == pytest.approx(streamclust.fit(ROWS, 4, refine=2).centers)
    assert model.ingest(array).summary.weights.sum() == 2 * len(ROWS)
    model.assign(array, tmp_path / "labels.csv")
    assert len(pd.read_csv(tmp_path / "labels.csv")) == len(ROWS)


def test_a_medoid_s_kept_values_are_fetched_from_its_partition():
    model = streamclust.fit(collection("frame"), 4, method="pam", max_entries=256, keep="name")
    assert model.state.medoid_values == {row: {"name": f"n{row}"} for row in model.medoid_rows}


def test_what_cannot_be_done_is_refused():
    array, frame = collection("array"), collection("frame")
    for data, message in [
        (array[array[:, 0] > 1e9], "holds no rows"),
        (frame[frame.a > 1e9], "holds no rows"),
        (da.ones(5), r"expected \(rows, columns"),
        (frame.a, "to_frame"),
    ]:
        with pytest.raises(InputError, match=message):
            streamclust.fit(data, 2)


def test_partitions_that_trade_rows_between_scans_are_refused(tmp_path):
    lengths = [iter([100, 150]), iter([150, 100])]
    parts = [dask.delayed(lambda own=own: ROWS[: next(own)])() for own in lengths]
    rows = da.concatenate([da.from_delayed(part, (np.nan, 2), float) for part in parts])
    with pytest.raises(InputError, match="changed between scans"):
        streamclust.fit(rows, 2, labels=tmp_path / "labels", scheduler="synchronous")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("method", ["kmedians", "pam", "clara", "clarans", "gmm"])
def test_every_refinement_runs_partition_by_partition(method):
    options = {"method": method, "max_entries": 32, "scheduler": "synchronous"}
    array = da.from_array(ROWS, chunks=(2000, 2))
    rough, refined = (streamclust.fit(array, 4, refine=count, **options) for count in (0, 3))
    assert refined.assign(ROWS).cost < rough.assign(ROWS).cost
    if refined.medoid_rows is not None:
        assert (ROWS[refined.medoid_rows] == refined.centers).all()
