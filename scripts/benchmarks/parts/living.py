"""Models that live long: nightly ingests, and merges."""

from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow.parquet as pq

import streamclust
from scripts.benchmarks.costs import squared_error
from scripts.benchmarks.inputs import as_table, blobs, public_rows, public_table
from scripts.benchmarks.records import Check, Row
from scripts.benchmarks.workspace import scratch


def ten_nights():
    table, path = public_table("kdd99_10pct"), scratch("nights.model")
    days = [scratch(f"day{day}.parquet") for day in range(1, 11)]
    ids = []
    for day, rows in zip(days, np.array_split(np.arange(len(table)), 10), strict=True):
        pq.write_table(table.take(rows), day)
        report = streamclust.ingest(path, day, 8).last_ingest
        model = streamclust.ingest(path, day, 8)
        ids.append(model.assign(days[0]).table["cluster"].to_numpy())
    counted = model.to_dict()["rows_read"]
    kept = min(np.mean(before == after) for before, after in pairwise(ids))
    yield Check(f"{counted:,} of {len(table):,} rows counted", counted == len(table))
    yield Check(f"each night at least {kept:.1%} of day 1 keeps its id", kept >= 0.9)
    yield Check(f"day 10's first event has {report.novelty.events[0].weight:,.0f} rows")


def merge_eighths(make_rows, k):
    rows = make_rows()
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    merged = streamclust.merge(streamclust.fit(as_table(own), k) for own in np.array_split(rows, 8))
    whole, spread = streamclust.fit(as_table(rows), k), rows.std(axis=0)
    spread[spread == 0] = 1
    ours, limit = (squared_error(rows / spread, own.centers / spread) for own in (merged, whole))
    lost = len(rows) - merged.summary.weights.sum()
    yield Check(f"weight off by {lost:g}", lost == 0)
    yield Check(f"error {ours / limit:.3f} of one scan's")


MERGE = "eight models of a sorted table, merged"
ROWS = [
    Row("ten nights, each ingested twice", "kdd99_10pct", ten_nights),
    Row(MERGE, "flights, k=20", merge_eighths, partial(public_rows, "flights"), 20),
    Row(MERGE, "sipu_birch1, k=100", merge_eighths, partial(public_rows, "sipu_birch1"), 100),
    Row(MERGE, "2,000,000 x 16, k=50", merge_eighths, partial(blobs, 2_000_000, 16), 50),
]
