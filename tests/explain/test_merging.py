"""Passes that run shard by shard, and travel as pickles, give the result of one shard."""

import pickle
from collections import Counter
from functools import reduce
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

import streamclust
from streamclust.core.passes import Together
from streamclust.explain.describe import ProfilePass
from streamclust.explain.outliers import OutlierPass
from streamclust.explain.tally import Tally
from streamclust.io.opening.sources import open_source
from streamclust.model.assign import run_labelled
from tests.support import as_table, blobs

KEEP = ["kind", "name"]
CUTS = [0, 1, 2, 1500, 1501, 4000]  # the first shard has no usable row


class Unfinished(Together):
    def finish(self, state):
        return state


def shipped(value):
    return pickle.loads(pickle.dumps(value))


@pytest.fixture(scope="module")
def table():
    rows, groups = blobs(4000)
    rng = np.random.default_rng(0)
    rows[::97] = rng.uniform(-30, 40, (42, 2))
    rows[3000:3400] = rows[100:500]  # of equal rows, the earliest is listed
    rows[::50, 0] = np.nan
    kinds = np.array(list("uvwxyz"))[groups + rng.choice(3, 4000, p=[0.7, 0.2, 0.1])]
    names = [f"r{row}" for row in range(4000)]
    return as_table(rows, w=rng.integers(1, 4, 4000), kind=kinds, name=names)


@pytest.mark.filterwarnings("ignore:.*rows were skipped")
@pytest.mark.parametrize(
    "options",
    [
        {"columns": "a,b"},
        {"columns": "a,b", "remove_outliers": True},
        {"columns": "a,b,kind", "method": "kprototypes"},
    ],
)
def test_shards_give_the_result_of_one(table, options):
    model = streamclust.fit(table, 4, weight="w", max_entries=500, **options)
    state = model.state
    passes = ProfilePass(state, table.schema, KEEP, 50), OutlierPass(state, 60, KEEP)
    assert b"CFTree" not in pickle.dumps(passes)
    job, merged = shipped(Unfinished(*passes)), None
    for start, stop in pairwise(CUTS):
        source = open_source(table.slice(start, stop - start), state.options)
        own = shipped(run_labelled(state, source, state.options, "", job)[0])
        merged = own if merged is None else job.merge(merged, own, start)
    described, outliers = Together.finish(job, merged)

    assert outliers == model.outliers(table, 60, keep=KEEP).rows
    whole = model.describe(table, keep=KEEP, n_examples=50)
    for name in ("examples", "commonest", "undercounted", "rows_described", "noise_weight"):
        assert getattr(described, name) == getattr(whole, name)
    assert described.rules.to_dict() == whole.rules.to_dict()
    np.testing.assert_allclose(described.quartiles, whole.quartiles, atol=0.03)
    for name in ("weights", "means", "spreads"):
        np.testing.assert_allclose(getattr(described, name), getattr(whole, name), atol=1e-12)


def test_merged_tallies_keep_the_bound_of_misra_and_gries():
    values = np.random.default_rng(0).zipf(1.5, 9000).astype(str)

    def tally_of(part):
        tally, indices = Tally(4096), np.arange(len(part))  # 16 counters for each cluster
        tally.add(pa.chunked_array([part]), indices, 0 * indices)
        return tally

    def merged(first, later):
        first.merge(later)
        return first

    tally, exact = reduce(merged, map(tally_of, np.split(values, 9))), Counter(values)
    found = {common.value: common.rows for common in tally.commonest(100)[0]}
    assert not tally.is_exact
    assert len(found) <= 16
    assert all(0 <= rows - found.get(value, 0) <= 9000 / 16 for value, rows in exact.items())
