"""With more values than room, the commonest are counted, however the rows arrive."""

import pickle
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamclust
from streamclust import Birch
from streamclust.tree.categorical import CategoryTree
from tests.support import identical

pytestmark = pytest.mark.filterwarnings("ignore::streamclust.StreamclustWarning")
OPTIONS = {"method": "kmodes", "max_categories": 8, "max_entries": 64}  # blocks of 4,096 rows
RANDOM = np.random.default_rng(0)
TOWNS = [f"a{code}" for code in RANDOM.integers(200, size=10_000)] + list("xyz" * 3000)
TABLE = pa.table({"town": sorted(TOWNS), "pet": RANDOM.choice(["cat", "dog"], len(TOWNS))})


def counts(model):
    """The weight of each value, which must add up to that of all rows in each column."""
    summary, known = model.summary, model.state.encoder.categories
    totals = summary.weights @ summary.means
    by_column = np.bincount(known.owners, totals)[len(known.numbers) :]
    assert np.allclose(by_column, summary.weights.sum())
    model.state.learned.tree.check()
    return dict(zip(known.names, totals.round(6).tolist(), strict=True))


def check_towns(model):
    found, true = counts(model), Counter(f"town={town}" for town in TOWNS)
    assert [found[f"town={town}"] for town in "xyz"] == [3000] * 3
    assert all(found[name] <= true[name] for name in found.keys() & true.keys())
    assert len(found.keys() & true.keys()) == OPTIONS["max_categories"]


@pytest.mark.parametrize("order", ["rising", "falling", "shuffled"])
def test_any_order_and_any_chunks(order):
    rows = np.arange(len(TABLE))
    orders = {"rising": rows, "falling": rows[::-1], "shuffled": RANDOM.permutation(rows)}
    table = TABLE.take(orders[order])
    check_towns(model := streamclust.fit(table, 3, **OPTIONS))
    assert identical(
        streamclust.fit(iter(table.to_batches(777)), 3, **OPTIONS).summary, model.summary
    )
    birch = Birch(3, **OPTIONS).partial_fit(table[:8192])
    for batch in table[8192:].to_batches(3001):
        birch = pickle.loads(pickle.dumps(birch.partial_fit(batch)))
        birch.predict(batch)
    assert identical(birch.summary_, model.summary)


def test_files_ingests_merges_and_shards(tmp_path):
    paths = [tmp_path / f"{part}.parquet" for part in range(4)]
    for part, path in enumerate(paths):
        pq.write_table(TABLE[5000 * part : 5000 * (part + 1)], path)
        streamclust.ingest(tmp_path / "m", path, 2, **OPTIONS)
    check_towns(streamclust.load(tmp_path / "m"))
    check_towns(streamclust.merge([streamclust.fit(path, 2, **OPTIONS) for path in paths]))
    check_towns(streamclust.ingest(tmp_path / "d", paths, 2, scheduler="synchronous", **OPTIONS))


def test_a_broken_ingest_resumes_with_its_waiting_values(tmp_path, monkeypatch):
    table = pa.concat_tables([TABLE] * 4).sort_by("town")
    pq.write_table(table[:9001], tmp_path / "1.parquet")
    pq.write_table(table[9001:], tmp_path / "2.parquet")
    paths, options = sorted(tmp_path.iterdir()), OPTIONS | {"checkpoint_every": 0}
    options |= {"max_entries": 4096}  # its blocks are longer than the first file
    whole, add = streamclust.ingest(tmp_path / "whole", paths, 3, **options), CategoryTree.add

    def interrupted(tree, block, legend):
        if block.numbers[0] > 9001:
            raise KeyboardInterrupt
        add(tree, block, legend)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patched.setattr(CategoryTree, "add", interrupted)
        streamclust.ingest(tmp_path / "m", paths, 3, **options)
    assert identical(streamclust.ingest(tmp_path / "m", paths).summary, whole.summary)


def test_a_value_that_is_never_common_in_one_run_gets_its_place(tmp_path):
    options = OPTIONS | {"max_categories": 2}
    streamclust.ingest(tmp_path / "m", {"a": ["x"] * 900 + ["y"] * 100}, 1, **options)
    for day in range(6):
        model = streamclust.ingest(
            tmp_path / "m", {"a": ["z"] * 40 + [f"{day}-{n}" for n in range(9)]}
        )
        assert ("a=z" in counts(model)) == (day >= 4)
        assert len(model.state.learned.tree.overflow.missed) <= 2 * options["max_categories"]


def test_values_that_are_equally_common_keep_their_places():
    table = {"a": np.random.default_rng(1).integers(24, size=100_000)}
    assert counts(streamclust.fit(table, 2, **OPTIONS))["a=(other)"] < 0.67 * 100_000


def test_old_counts_fade():
    values = ["x", "y", "z"] * 3000 + ["new", "x"] * 1000
    options = OPTIONS | {"max_categories": 2, "half_life": 300}
    model = streamclust.fit({"a": values[:9000]}, 1, **options)
    for _ in range(2):
        model.ingest({"a": values[9000:]})
    assert counts(model).keys() == {"a=(other)", "a=x", "a=new"}


def test_columns_share_the_room_for_late_values():
    late = {
        name: [f"{name}{row % 8}" for row in range(80)] + [f"{name}0"] * 9000 for name in "abcde"
    }
    late["f"] = ["f0"] * 5080 + list("wxyz" * 1000)
    table = {name: [f"{name}0"] * 8192 + values for name, values in late.items()}
    options = OPTIONS | {"max_categories": 8}
    table |= {f"{name}2": table[name] for name in "abcde"}
    found = counts(streamclust.fit(table, 2, column_weights="f=2", **options))
    assert [found[f"f={value}"] for value in "wxyz"] == [1000] * 4
    assert found["a=(other)"] + found["e2=(other)"] > 0


def test_rows_with_wild_numbers_follow_the_exchange():
    height = np.random.default_rng(2).normal(size=len(TABLE))
    height[[5, 6000]] = 1e9, -1e8
    table = TABLE.append_column("height", pa.array(height))
    check_towns(streamclust.fit(table, 3, **OPTIONS | {"method": "kprototypes"}))
