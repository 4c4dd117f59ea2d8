from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from scipy.spatial.distance import cdist

import streamclust
from streamclust import InputError, OptionError, OutputError, StreamclustWarning
from tests.support import as_table, blobs, identical, same_partition, squared_error, write


def labels_of(model, source):
    return model.assign(source).table["cluster"].to_numpy()


@pytest.mark.parametrize("n_rows", [3000, 150_000])
def test_labels_distances_and_cost_are_those_of_an_exact_z_score(tmp_path, n_rows):
    rows, groups = blobs(n_rows)
    rows = rows * [1, 1000] + 50
    path = write(tmp_path / "in.parquet", rows, name=np.arange(n_rows).astype(str))
    model = streamclust.fit(path, 4, labels=tmp_path / "out.parquet", keep="name")
    labels, distances = (
        pq.read_table(tmp_path / "out.parquet"),
        cdist(rows / rows.std(0), model.centers / rows.std(0)),
    )
    assert labels.column_names == ["row", "name", "cluster", "distance"]
    assert (labels["row"].to_numpy() == np.arange(n_rows)).all()
    assert same_partition(labels["cluster"].to_numpy(), groups)
    np.testing.assert_allclose(labels["distance"], distances.min(axis=1), rtol=1e-9)
    assert (model.scans, model.cost_is_estimate) == (2, False)
    assert model.cost == pytest.approx((distances.min(axis=1) ** 2).sum())
    assert model.weights.tolist() == np.bincount(labels["cluster"]).tolist()


def test_a_cost_from_the_summary_is_called_an_estimate_and_is_an_upper_bound():
    rows = np.random.default_rng(0).random((50_000, 3))
    model = streamclust.fit(rows, 6)
    assert (model.scans, model.cost_is_estimate) == (1, True)
    assert 1 <= model.cost / squared_error(rows, model.centers) < 1.02
    assert not streamclust.fit(rows[:999], 6).cost_is_estimate


def test_one_table_in_any_format_and_any_number_of_files_gives_the_same_labels(tmp_path):
    table = as_table(np.random.default_rng(0).normal(size=(80_000, 3)).round(3))
    writers = {
        "parquet": pq.write_table,
        "csv": pyarrow.csv.write_csv,
        "arrow": pyarrow.feather.write_feather,
        "jsonl": lambda part, path: part.to_pandas().to_json(path, orient="records", lines=True),
    }
    expected = labels_of(streamclust.fit(table, 7), table)
    for suffix, writer in writers.items():
        for n_files in (1, 10):
            (folder := tmp_path / f"{suffix}{n_files}").mkdir()
            for place, part in enumerate(np.array_split(np.arange(len(table)), n_files)):
                writer(table.take(part), folder / f"{place}.{suffix}")
            assert (labels_of(streamclust.fit(folder, 7), folder) == expected).all()


def test_batches_and_threads_do_not_change_the_summary():
    table = as_table(blobs(200_000)[0])
    whole = streamclust.fit(table, 4, n_jobs=1)
    batches = streamclust.fit(iter(table.to_batches(777)), 4, n_jobs=3)
    assert identical(whole.summary, batches.summary)
    assert np.array_equal(whole.centers, batches.centers)


def test_a_row_with_a_missing_value_is_skipped_counted_and_labelled_null(tmp_path):
    rows, groups = blobs()
    rows[[5, 9], [0, 1]] = np.nan, np.inf
    path = write(tmp_path / "in.parquet", rows)
    model = streamclust.fit(path, 4)
    assert [model.to_dict()[key] for key in ("rows_read", "rows_used", "rows_skipped")] == [
        5000,
        4998,
        2,
    ]
    labels = model.assign(path).table
    assert labels.filter(labels["cluster"].is_null())["row"].to_pylist() == [5, 9]
    assert same_partition(labels["cluster"].drop_null().to_numpy(), np.delete(groups, [5, 9]))
    with pytest.raises(InputError, match=r"in.parquet, row 5, column 'a'"):
        streamclust.fit(path, 4, missing="error")


def test_filling_with_the_mean_is_exact_and_is_stored(tmp_path):
    rows = np.column_stack([blobs()[0], np.full(5000, 0.1)])
    rows[::20, 1:] = np.nan
    streamclust.fit(as_table(rows), 1, missing="mean", model=tmp_path / "model")
    model = streamclust.load(tmp_path / "model")
    np.testing.assert_allclose(model.centers[0], np.nanmean(rows, axis=0))
    assert model.state.space.scale[2] == 0
    blank = model.assign(as_table(np.full((1, 3), np.nan))).table
    assert blank["distance"][0].as_py() == pytest.approx(0, abs=1e-9)


def test_a_column_that_is_constant_at_first_is_scaled_by_its_whole_spread(tmp_path):
    rng = np.random.default_rng(0)
    groups = np.concatenate([np.zeros(100_000), rng.choice([-1, 1], 100_000)])
    rows = np.column_stack([rng.normal(size=200_000), groups * 1e-6])
    path = write(tmp_path / "in.parquet", rows)
    with pytest.warns(StreamclustWarning, match="'b' decides"):
        model = streamclust.fit(path, 3, column_weights="a=0.2")
    np.testing.assert_allclose(model.state.space.scale, [0.2, 1] / rows.std(axis=0))
    assert same_partition(labels_of(model, path), groups)


def test_weights_come_from_a_column_that_new_rows_need_not_have():
    rows, weights = blobs(600)[0], np.arange(600) % 4
    weighted = streamclust.fit(as_table(rows, w=weights), 6, weight="w")
    copies = streamclust.fit(as_table(np.repeat(rows, weights, axis=0)), 6)
    np.testing.assert_allclose(weighted.centers, copies.centers)
    assert (labels_of(weighted, as_table(rows)) == labels_of(copies, as_table(rows))).all()


def test_empty_files_are_ignored_unless_all_are(tmp_path, days):
    empty = write(tmp_path / "empty.parquet", np.empty((0, 2)))
    assert identical(
        streamclust.fit([empty, *days, empty], 4).summary, streamclust.fit(days, 4).summary
    )
    with pytest.raises(InputError, match="no rows"):
        streamclust.fit(empty, 4)


def test_a_row_of_zeros_is_missing_under_the_cosine_metric():
    rows = blobs(500, 30 * np.eye(3))[0]
    rows[7] = 0
    model = streamclust.fit(rows, 3, metric="cosine")
    assert model.assign(rows).table["cluster"].is_null().to_numpy().nonzero()[0].tolist() == [7]


def test_medoids_come_with_their_row_and_its_kept_columns(tmp_path):
    rows = blobs(20_000)[0]
    path = write(tmp_path / "in.parquet", rows, 3000, name=[f"row {row}" for row in range(20_000)])
    streamclust.fit(path, 4, method="pam", keep=["name"], refine=2, model=tmp_path / "model")
    for cluster in streamclust.load(tmp_path / "model").to_dict()["clusters"]:
        assert cluster["center"] == rows[cluster["row"]].tolist()
        assert cluster["keep"] == {"name": f"row {cluster['row']}"}


@pytest.mark.parametrize("wish", [{"refine": 1}, {"missing": "mean"}, {"labels": "out.csv"}])
def test_a_second_scan_of_a_stream_is_refused_before_it_is_consumed(wish):
    batches = iter(np.split(blobs()[0], 5))
    with pytest.raises(InputError, match="second scan"):
        streamclust.fit(batches, 4, **wish)
    assert len(list(batches)) == 5


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n_clusters": None}, "how many clusters"),
        ({"n_clusters": 10**7}, "at most"),
        ({"max_entrys": 9}, "Did you mean max_entries"),
        ({"max_entries": 3}, "too few"),
        ({"metric": "manhattan"}, "cannot honour"),
        ({"metric": "minkowski", "method": "pam"}, "go together"),
        ({"metric": "cosine", "scale": "zscore"}, "angles"),
        ({"metric": "haversine", "columns": "a"}, "two columns"),
        ({"linkage": "single"}, 'needs method="agglomerative"'),
        ({"method": "diana", "refine": 1}, "no use for `refine`"),
        ({"init": "1,2;3,4"}, "gives 2 centres"),
        ({"column_weights": "z=2"}, "not clustered"),
        ({"memory": "lots"}, "such as 512MB"),
        ({"memory": "1KB"}, "at least memory="),
    ],
)
def test_options_that_make_no_sense_are_refused(options, cause):
    with pytest.raises(OptionError, match=cause):
        streamclust.fit(as_table(blobs(50)[0]), **{"n_clusters": 4, **options})


def test_an_output_never_replaces_data(days):
    before = Path(days[1]).read_bytes()
    for source, output in [
        (days, {"labels": days[1]}),
        (days, {"model": days[1]}),
        (days[0], {"model": days[1]}),
    ]:
        with pytest.raises(OutputError):
            streamclust.fit(source, 4, **output)
    assert Path(days[1]).read_bytes() == before


@pytest.mark.parametrize(
    ("change", "doubt"),
    [
        (
            lambda rows: np.where(np.arange(5000)[:, None] < 2, rows * 1e5, rows),
            "One cluster holds",
        ),
        (lambda rows: np.where(np.arange(5000)[:, None] < 2, rows * 1e5, rows), "nearly empty"),
        (lambda rows: rows * [1, 1000], "'b' decides"),
        (lambda rows: np.where(rows > 11, np.nan, rows), "of the rows were skipped"),
    ],
)
def test_a_doubtful_result_comes_with_a_warning(change, doubt):
    with pytest.warns(StreamclustWarning) as warned:
        model = streamclust.fit(as_table(change(blobs()[0])), 3, scale="none")
    assert any(doubt in warning for warning in model.warnings)
    assert model.warnings == [str(warning.message) for warning in warned]


def test_recluster_reads_no_data_and_leaves_its_model_alone(tmp_path):
    rows, groups = blobs(30_000)
    model = streamclust.fit(write(tmp_path / "in.parquet", rows), 9, refine=1)
    (tmp_path / "in.parquet").unlink()
    for method in ("kmeans", "kmedians", "clara", "agglomerative"):
        changed = model.recluster(4, method=method)
        assert (changed.scans, changed.options.method) == (0, method)
        assert same_partition(labels_of(changed, rows), groups)
    assert len(model.centers) == 9
    with pytest.raises(OptionError, match="Fit the data again"):
        streamclust.fit(rows, 4).recluster(metric="cosine")


def test_a_method_that_would_pass_the_memory_condenses_the_summary_and_says_so():
    rows, groups = blobs(30_000)
    with pytest.warns(StreamclustWarning, match="condensed to"):
        model = streamclust.fit(rows, 4).recluster(method="pam", memory="60MB")
    assert same_partition(labels_of(model, rows), groups)


def test_a_vector_column_is_not_scaled():
    rows = blobs(300)[0] * [1, 2]
    assert streamclust.fit(pa.table({"v": rows.tolist()}), 4).options.scale == "none"


@pytest.mark.parametrize(("wild", "shown"), [(1e12, "1e[+]12"), (2000, "2000")])
def test_a_wild_value_that_flattens_its_column_is_named(wild, shown):
    rows = blobs()[0]
    rows[7, 0] = wild
    with pytest.warns(StreamclustWarning, match=f"Row 7 has {shown} in 'a'"):
        streamclust.fit(as_table(rows), 5, scale="zscore")


def test_longitude_before_latitude_is_refused():
    table = pa.table({"lng": [1.0, 2.0], "lat": [3.0, 4.0]})
    with pytest.raises(OptionError, match='columns="lat,lng"'):
        streamclust.fit(table, 2, metric="haversine")
