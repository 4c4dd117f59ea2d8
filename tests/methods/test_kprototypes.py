"""kmodes and kprototypes against distances and optima that are worked out by brute force."""

import itertools
import json
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamclust
from streamclust import Birch, InputError, OptionError, StreamclustWarning
from streamclust.cli import main
from tests.support import same_partition

pytestmark = pytest.mark.filterwarnings("ignore:(One cluster holds|The column .* decides)")
MIXED = {"method": "kprototypes"}
TEXTS = ["colour", "shape", "size"]


def people(n_rows=6000, seed=0, groups=(0, 1, 2), noise=0.1):
    """Each group has its own values and its own heights. Some values are random, or missing."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(groups, n_rows)
    columns = {"height": 10.0 * truth + rng.normal(size=n_rows)}
    for name in TEXTS:
        codes = np.where(rng.random(n_rows) < noise, rng.choice(groups, n_rows), truth)
        is_missing = rng.random(n_rows) < noise / 2
        columns[name] = pa.array([f"{name}{code}" for code in codes], mask=is_missing)
    columns["member"] = truth % 2 == 0
    return pa.table(columns), truth


def distances(table, columns, centers, spreads=None, weight=1.0):
    """(n, k). `spreads` names the numeric columns."""
    total = np.zeros((len(table), len(centers)))
    for name, own in zip(columns, centers.T, strict=True):
        values = np.array(table[name].to_pylist(), object)[:, None]
        if name in (spreads or {}):
            total += ((values - own).astype(float) / spreads[name]) ** 2
        else:
            total += weight * (values != own)
    return total


def check_assignment(model, table, spreads=None, weight=1.0):
    expected = distances(table, model.columns, model.centers, spreads, weight)
    found = model.assign(table)
    places = np.searchsorted(model.ids, found.table["cluster"].to_numpy())
    assert np.allclose(found.table["distance"], expected.min(axis=1))
    assert np.allclose(expected[np.arange(len(table)), places], expected.min(axis=1))
    assert found.cost == pytest.approx(expected.min(axis=1).sum())
    return places


def shares(model):
    weights, means = model.summary[:2]
    return {n: t for n, t in zip(model.state.encoder.dimensions, weights @ means, strict=True) if t}


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(*[st.sampled_from(["a", "b", None])] * 3), min_size=1, max_size=12))
@pytest.mark.filterwarnings("ignore:Found 1 cluster")
def test_small_tables_reach_the_optimum(rows):
    cells = zip(*rows, strict=True)
    table = pa.table([pa.array(column, pa.string()) for column in cells], list("xyz"))
    every = np.array(list(itertools.product(["a", "b", None], repeat=3)), object)
    costs = distances(table, "xyz", every)
    best = np.minimum(costs[:, :, None], costs[:, None, :]).sum(axis=0).min()
    model = streamclust.fit(table, 2, method="kmodes")
    assert model.cost == best
    check_assignment(model, table)


@pytest.mark.parametrize(("given_weight", "weight"), [(None, 0.5), (3, 3)])
def test_mixed_columns(given_weight, weight):
    table, truth = people()
    model = streamclust.fit(table, 3, max_entries=200, category_weight=given_weight, **MIXED)
    spreads = {"height": table["height"].to_numpy().std()}
    places = check_assignment(model, table, spreads, weight)
    assert pd.crosstab(places, truth).max(axis=1).sum() > 0.98 * len(table)
    assert model.cost == pytest.approx(model.assign(table).cost, rel=0.02)
    assert sorted(model.centers[:, 1:].tolist()) == [
        [*(f"{name}{group}" for name in TEXTS), group % 2 == 0] for group in range(3)
    ]
    assert shares(model)["colour=(missing)"] == pytest.approx(table["colour"].null_count)


def test_weights_act_as_copies_and_column_weights_are_squared():
    table = pa.table({"a": ["x", "y", "y"], "b": ["p", "q", "q"], "w": [5, 1, 2]})
    model = streamclust.fit(table, 1, method="kmodes", weight="w", column_weights="a=2")
    assert model.centers.tolist() == [["x", "p"]]
    assert model.cost == 3 * (4 + 1)


def test_unseen_values_mismatch_every_centre():
    model = streamclust.fit(people()[0], 3, method="kmodes")
    check_assignment(model, people(500, 1, (2, 7))[0])


def test_late_values_for_any_chunks_and_threads():
    table = pa.concat_tables([people(20_000, seed, (0, seed))[0] for seed in (1, 2, 3)])
    options = {"max_entries": 100, **MIXED}
    whole = streamclust.fit(table, 4, n_jobs=1, **options)
    assert {*whole.centers[:, 1]} == {f"colour{group}" for group in range(4)}
    cut = streamclust.fit(iter(table.to_batches(777)), 4, n_jobs=3, **options)
    birch = Birch(4, scale="zscore", **options).partial_fit(table[:0])
    for batch in table.to_batches(9001):
        birch.partial_fit(batch).predict(batch)
    for summary in (cut.summary, birch.summary_):
        assert all(map(np.array_equal, summary, whole.summary))
    whole.state.learned.tree.check()


def test_formats_and_encodings_agree(tmp_path):
    table = people(2000)[0].drop_columns("height")
    table = table.append_column("zip", pa.array([7, None, 12, 12] * 500))
    pyarrow.csv.write_csv(table, tmp_path / "t.csv")
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, table.to_pylist())))
    frame = table.to_pandas()
    frame.to_csv(tmp_path / "pandas.csv", index=False)  # with True and 7.0
    sources = [*tmp_path.iterdir(), frame, frame.astype("category"), pl.from_arrow(table)]
    model = streamclust.fit(table, 3, method="kmodes")
    assert model.centers[0, -1] == 12
    for source in sources:
        assert (
            streamclust.fit(source, 3, method="kmodes").centers.tolist() == model.centers.tolist()
        )
        assert model.assign(source).cost == model.cost
    mixed = streamclust.fit(tmp_path / "pandas.csv", 3, missing="mean", **MIXED)
    assert mixed.state.layout.categorical == [*TEXTS, "member"]


def test_a_column_with_very_many_values():
    table, truth = people(30_000, noise=0)
    cities = [f"city{t}" if row % 3 else f"village{row}" for row, t in enumerate(truth)]
    table = table.append_column("city", pa.array(cities))
    table = table.append_column("name", pa.array(map(str, range(len(table)))))
    with pytest.warns(StreamclustWarning, match="'city' has more values.* 33.3% of the rows"):
        model = streamclust.fit(table, 3, method="kmodes", max_categories=10)
    assert "name" not in model.columns
    assert model.summary.width < 40
    assert sorted(model.centers[:, -1]) == ["city0", "city1", "city2"]
    assert same_partition(check_assignment(model, table), truth)
    assert model.cost == pytest.approx(10_000)


def test_modes_follow_the_recent_rows_under_a_half_life():
    table = pa.table({"a": ["old"] * 5000 + ["new"] * 1000})
    assert streamclust.fit(table, 1, method="kmodes").centers.tolist() == [["old"]]
    assert streamclust.fit(table, 1, method="kmodes", half_life=200).centers.tolist() == [["new"]]


def test_numbers_as_categories_and_missing_numbers():
    table = pa.table({"x": [0.5, None, 1.5, 1.0], "zip": [10, 20, 20, 20]})
    with pytest.warns(StreamclustWarning, match="skipped"):
        model = streamclust.fit(table, 1, categorical="zip", **MIXED)
    assert (model.centers.tolist(), model.weights.tolist()) == ([[1.0, 20]], [3])
    model = streamclust.fit(table, 1, categorical="zip", missing="mean", **MIXED)
    assert (model.centers.tolist(), model.weights.tolist()) == ([[1.0, 20]], [4])
    codes = np.array([[1, 2], [1, 2], [3, 4]])
    model = streamclust.fit(codes, 2, method="kmodes")
    assert model.centers.tolist() == [[1, 2], [3, 4]]
    with pytest.raises(InputError, match="1 column; expected 2"):
        model.assign(codes[:, :1])


@pytest.mark.parametrize("method", ["kmodes", "kprototypes"])
def test_ingest_and_merge_take_new_values(tmp_path, method):
    parts = [people(3000, 0, (0, 1))[0], people(3000, 1, (2, 1, 0))[0]]
    paths = [tmp_path / f"{place}.parquet" for place in range(2)]
    for part, path in zip(parts, paths, strict=True):
        pq.write_table(part, path)
    options = {"method": method, "max_entries": 300}
    first = streamclust.ingest(tmp_path / "m", paths[0], 3, **options)
    before = first.centers.tolist(), first.summary.width
    grown = streamclust.ingest(tmp_path / "m", paths[1])
    merged = streamclust.merge([first, streamclust.fit(paths[1], 3, **options)])
    whole = streamclust.fit(paths, 3, **options)
    assert (first.centers.tolist(), first.summary.width) == before
    for model in (grown, streamclust.load(tmp_path / "m"), merged, merged.recluster(4)):
        assert shares(model) == pytest.approx(shares(whole))
        assert {*model.centers[:, -2]} >= {"size0", "size1", "size2"}
    assert merged.summary.squared_errors().sum() < 2 * whole.summary.squared_errors().sum() + 1e-9
    assert grown.last_ingest.novelty.rows_far > 500


def test_merged_values_without_room_count_as_other():
    tables = [pa.table({"a": list(letters)}) for letters in ("xxxy", "zzxw")]
    options = {"method": "kmodes", "max_categories": 3}
    with pytest.warns(StreamclustWarning, match="12.5% of the rows"):
        merged = streamclust.merge([streamclust.fit(table, 1, **options) for table in tables])
    assert shares(merged) == {"a=x": 4, "a=y": 1, "a=z": 2, "a=(other)": 1}
    assert merged.cost == 4


def test_a_broken_ingest_resumes_to_the_same_model(tmp_path, monkeypatch):
    from streamclust.tree.categorical import CategoryTree

    table = pa.concat_tables([people(20_000, seed, (0, seed))[0] for seed in (1, 2, 3)])
    pq.write_table(table, path := tmp_path / "t.parquet")
    options = {"max_entries": 100, "checkpoint_every": 0, **MIXED}
    whole, add = streamclust.ingest(tmp_path / "whole", path, 4, **options), CategoryTree.add

    def interrupted(tree, block, legend):
        if block.numbers[0] > 25_000:
            raise KeyboardInterrupt
        add(tree, block, legend)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patched.setattr(CategoryTree, "add", interrupted)
        streamclust.ingest(tmp_path / "m", path, 4, **options)
    with pytest.warns(StreamclustWarning, match="did not finish"):
        assert 25_000 < streamclust.load(tmp_path / "m").weights.sum() < len(table)
    resumed = streamclust.ingest(tmp_path / "m", path)
    assert all(map(np.array_equal, resumed.summary, whole.summary))


def test_birch_on_frames_arrays_and_lists():
    table, truth = people(900, noise=0)
    frame = table.to_pandas()
    for data in (frame, table, frame.to_numpy(), frame.to_numpy().tolist()):
        birch = pickle.loads(pickle.dumps(Birch(3, **MIXED).fit(data)))
        assert same_partition(birch.labels_, truth)
        centers = birch.cluster_centers_
        expected = distances(table, table.column_names, centers, {"height": 1}, 0.5)
        assert birch.score(data) == pytest.approx(-expected.min(axis=1).sum())
    entries = birch.subcluster_centers_
    expected = distances(table, table.column_names, entries, {"height": 1}, 0.5)
    assert np.allclose(birch.transform(data), expected)
    words = frame[TEXTS].to_numpy().astype(str)
    assert same_partition(Birch(3, method="kmodes").fit_predict(words), truth)
    with pytest.raises(InputError, match="X has 3 features"):
        birch.predict(words)
    with pytest.raises(InputError, match="NaN"):
        birch.predict([[np.nan, "a", "b", "c", True]])
    with pytest.raises(OptionError, match="kmeans cannot cluster"):
        birch.set_params(method="kmeans").predict(data)


@pytest.mark.parametrize(
    "options",
    [
        {"refine": 1},
        {"threshold": 1},
        {"metric": "cosine"},
        {"init": "random"},
        {"category_weight": 2},
        {"method": "kmeans", "categorical": "size"},
        {"method": "pam", "metric": "matching"},
    ],
    ids=str,
)
def test_what_cannot_be_right_is_refused_before_the_scan(options):
    batches = iter(people(100)[0].to_batches(10))
    with pytest.raises(OptionError):
        streamclust.fit(batches, **{"n_clusters": 2, "method": "kmodes", **options})
    assert len(list(batches)) >= 9


def test_refusals_of_a_model():
    table = people(300)[0]
    mixed, numeric = streamclust.fit(table, 3, **MIXED), streamclust.fit(table, 3)
    for model, method in ((mixed, "kmeans"), (mixed, "kmodes"), (numeric, "kprototypes")):
        with pytest.raises(OptionError, match="it the data again"):
            model.recluster(method=method)
    with pytest.raises(InputError, match="categories in"):
        streamclust.merge([mixed, numeric])
    with pytest.raises(InputError, match='method="kmodes"'):
        streamclust.fit(table.select(TEXTS), 2)
    with pytest.raises(InputError, match='method="kmeans"'):
        streamclust.fit(table.select(["height"]), 2, **MIXED)
    assert "colour=colour0" in mixed._repr_html_()


def test_commands_show_the_modes(tmp_path):
    from click.testing import CliRunner

    def run(*arguments):
        result = CliRunner().invoke(main, list(map(str, arguments)))
        assert result.exit_code == 0, result.output
        return result.stdout

    data, model = tmp_path / "t.parquet", tmp_path / "m"
    pq.write_table(people(900)[0], data)
    assert "colour1" in run("fit", data, "-k", 3, "--method", "kprototypes", "-m", model)
    assert re.search(r"=[a-z]+1 \(\d+%\)", run("describe", model))
    found = json.loads(run("describe", model, data, "--keep", "colour", "--json"))
    assert found["columns"] == ["height", *TEXTS, "member"]
    for cluster in found["clusters"]:
        means = dict(zip(found["dimensions"], cluster["mean"], strict=True))
        commonest = cluster["commonest"]["colour"][0]
        assert commonest["value"] == cluster["center"][1]
        assert means[f"colour={commonest['value']}"] == pytest.approx(commonest["share"])


def test_k_can_be_picked():
    table, truth = people()
    model = streamclust.fit(table, "2..6", **MIXED)
    assert model.k_choice.picked == len(model.ids) == len(set(truth))
    assert model.ingest(people(seed=1)[0]).to_dict()["k_choice"]["picked"] == 3
