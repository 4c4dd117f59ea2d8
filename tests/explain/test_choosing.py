import itertools
import pickle
from dataclasses import replace

import numpy as np
import pytest

import streamclust
from datasets.generate import make_centers
from streamclust import Birch, OptionError, StreamclustWarning
from streamclust.model.store import load_state, save_state
from streamclust.options import Options
from streamclust.selection.choice import Scores
from streamclust.selection.picking import pick
from tests.support import blobs, same_partition, write

METHODS = ["kmeans", "kmedians", "pam", "clara", "clarans", "agglomerative", "diana", "gmm"]


@pytest.mark.parametrize("method", METHODS)
def test_each_method_picks_the_true_k_and_gives_what_that_k_gives(method):
    rows = blobs(600)[0]
    picked, plain = (streamclust.fit(rows, k, method=method) for k in ("2..7", 4))
    assert picked.k_choice.picked == picked.options.n_clusters == 4
    assert [scores.k for scores in picked.k_choice.scores] == [2, 3, 4, 5, 6, 7]
    assert ("BIC" in picked.k_choice.rule) == (method == "gmm")
    assert picked.k_choice.scores[2].silhouette == pytest.approx(plain.scores().silhouette)
    assert np.array_equal(picked.centers, plain.centers)
    assert plain.k_choice is None


def test_auto_has_no_low_ceiling():
    model = streamclust.fit(blobs(40_000, 1.5 * make_centers("grid", 289, 2))[0], "auto")
    assert len(model.ids) == 289
    assert len(model.k_choice.scores) < 60


@pytest.mark.parametrize("method", ["kmedians", "pam", "clara", "clarans"])
def test_a_guided_method_finds_a_large_k_in_few_runs_with_its_own_scores(method):
    rows = blobs(4000, 2 * make_centers("grid", 36, 2))[0]
    model = streamclust.fit(rows, "auto", method=method, max_entries=600)
    tried = {scores.k: scores for scores in model.k_choice.scores}
    assert len(model.ids) == 36
    assert {35, 37} < tried.keys()
    assert len(tried) < 15
    assert tried[36].silhouette == pytest.approx(model.scores().silhouette)


def test_far_rows_that_draw_k_means_do_not_hide_the_clusters_from_medoids():
    rows = blobs(4000, 2 * make_centers("grid", 36, 2))[0]
    rows[0] = 40 * rows.std()
    rows[1] = 90 * rows.std()
    model = streamclust.fit(rows, "auto", method="pam", max_entries=600, scale="none")
    assert 36 <= len(model.ids) <= 38


def test_auto_stays_within_clara_s_sample():
    assert len(streamclust.fit(blobs(1500)[0], "auto", method="clara", sample_size=40).ids) == 4


def test_auto_sees_the_clusters_inside_two_wide_groups():
    centers = np.array([[0, 0], [14, 0], [0, 14], [70, 70], [84, 70], [70, 84]])
    choice = streamclust.fit(blobs(1200, centers)[0], "auto").k_choice
    assert max(choice.scores, key=lambda scores: scores.silhouette).k == 2
    assert choice.picked == 6


def test_auto_leaps_over_hopeless_k_but_not_over_groups_within_groups():
    rng = np.random.default_rng(0)
    plain = streamclust.fit(blobs(4000, rng.normal(0, 8, (6, 16)))[0], "auto").k_choice
    assert plain.picked == 6
    assert sum(scores.k > 30 for scores in plain.scores) <= 2
    nested = rng.normal(0, 80, (2, 1, 32)) + rng.normal(0, 20, (2, 75, 32))
    assert len(streamclust.fit(blobs(4000, nested.reshape(-1, 32))[0], "auto").ids) == 150


def test_a_mixture_finds_many_groups_in_few_entries_and_few_runs():
    rows = blobs(5000, 1.5 * make_centers("grid", 36, 2))[0]
    choice = streamclust.fit(rows, "auto", method="gmm", max_entries=300).k_choice
    assert choice.picked == 36
    assert len(choice.scores) < 15


@pytest.mark.parametrize("width", [2, 16])
@pytest.mark.parametrize("count", [1, 3])
def test_a_mixture_takes_no_lump_of_the_summary_for_a_group(count, width):
    rows = blobs(100_000, 12 * np.eye(3, width)[:count])[0]
    assert len(streamclust.fit(rows, "auto", method="gmm", max_entries=1024).ids) == count


def test_a_mixture_stops_tracing_a_shape_and_says_so():
    rng = np.random.default_rng(0)
    turns = rng.uniform(0, 2 * np.pi, 50_000)
    ring = np.column_stack([np.cos(turns), np.sin(turns)]) * rng.normal(1, 0.001, (50_000, 1))
    with pytest.warns(StreamclustWarning, match="trace their shapes"):
        choice = streamclust.fit(ring, "auto", method="gmm", max_entries=200).k_choice
    assert choice.scores[-1].k < 50


def test_a_mixture_can_find_one_cluster():
    assert len(streamclust.fit(blobs(500, np.zeros((1, 2)))[0], "auto", method="gmm").ids) == 1


@pytest.mark.parametrize(
    ("rows", "k", "message"),
    [
        (blobs(500)[0], "2..3", "largest that was tried"),
        (blobs(500, np.zeros((1, 10)))[0], "2..6", "No k gives well-separated"),
        (blobs(1000, np.zeros((1, 2)))[0], "auto", "No k stands out"),
        (np.eye(3).repeat(20, axis=0), "5..9", "only 3 distinct rows"),
        (np.ones((9, 2)), "auto", None),
    ],
)
def test_a_doubtful_pick_is_told(rows, k, message):
    if message is None:
        assert len(streamclust.fit(rows, k).ids) == 1
    else:
        with pytest.warns(StreamclustWarning, match=message):
            streamclust.fit(rows, k)


def test_a_few_much_repeated_rows_are_each_a_cluster():
    assert len(streamclust.fit(np.eye(5).repeat(20, axis=0), "auto").ids) == 5


def test_the_ways_to_write_k():
    for given in ("2..4", range(2, 5), [4, 2, 3], "2,3,4", np.arange(2, 5)):
        assert repr(pickle.loads(pickle.dumps(Options(n_clusters=given))).n_clusters) == "2..4"
    assert type(Options(n_clusters="3..3").n_clusters) is int
    for bad in ("5..2", "0..3", "2..", "2..9999", "many", [], [2.5], range(10**12), True):
        with pytest.raises(OptionError, match="n_clusters"):
            Options(n_clusters=bad)
    with pytest.raises(OptionError, match="settle k"):
        streamclust.fit(np.eye(2), "auto", init="1,1;2,1")


def test_ingest_keeps_the_picked_k_and_its_scores(tmp_path):
    path, first = tmp_path / "model", write(tmp_path / "1.parquet", blobs(800)[0])
    choice = streamclust.ingest(path, first, "auto").k_choice
    later = write(tmp_path / "2.parquet", blobs(300, np.array([[25.0, 25]]))[0])
    grown = streamclust.ingest(path, [first, later], "auto")
    assert (len(grown.ids), grown.k_choice, streamclust.load(path).k_choice) == (4, choice, choice)
    with pytest.raises(OptionError, match=r"is 6\.\.9, but the model was built with 4"):
        streamclust.ingest(path, later, "6..9")
    assert len(grown.recluster("2..9").ids) == 5
    assert grown.recluster(method="pam").k_choice is None


def test_a_first_ingest_that_broke_off_still_chooses(tmp_path):
    path, data = tmp_path / "model", write(tmp_path / "1.parquet", blobs(800)[0])
    state = streamclust.fit(data, 2).state
    options = replace(state.options, n_clusters="2..9")
    save_state(replace(state, options=options, clusters=None, ingesting=True), path)
    assert load_state(path).options.n_clusters.listed == tuple(range(2, 10))
    assert len(streamclust.ingest(path, data, "2..9").ids) == 4


def test_birch_chooses_again_as_the_stream_changes():
    rows, groups = blobs(1000)
    birch = Birch(range(2, 9)).partial_fit(rows)
    assert same_partition(birch.predict(rows), groups)
    assert birch.partial_fit(rows[:9]).k_choice_.picked == 4
    assert birch.partial_fit(blobs(300, np.array([[25.0, 25]]))[0]).k_choice_.picked == 5
    assert not hasattr(Birch(4).fit(rows), "k_choice_")


def ring_of_groups(count, size, apart, seed):
    rng, turns = np.random.default_rng(seed), np.arange(count) * 2 * np.pi / count
    centers = np.column_stack([np.cos(turns), np.sin(turns)]) * apart / (2 * np.sin(np.pi / count))
    return np.repeat(centers, size, axis=0) + rng.normal(size=(count * size, 2))


def is_beaten(choice):
    """Whether another k of the table is better than the pick by both of its scores."""
    [picked] = [scores for scores in choice.scores if scores.k == choice.picked]
    wider = [scores for scores in choice.scores if scores.silhouette > picked.silhouette]
    return any(scores.calinski_harabasz > picked.calinski_harabasz for scores in wider)


@pytest.mark.parametrize(("count", "size", "apart"), [(3, 20, 4), (5, 30, 4.2), (7, 25, 4.6)])
@pytest.mark.filterwarnings("ignore:No k stands out")
def test_a_small_table_of_groups_that_touch_gets_their_number(count, size, apart):
    choices = [
        streamclust.fit(ring_of_groups(count, size, apart, seed), "auto").k_choice
        for seed in range(8)
    ]
    assert sum(choice.picked == count for choice in choices) >= 7
    assert not any(map(is_beaten, choices))


@pytest.mark.parametrize(("count", "size", "spread"), [(12, 20, 1.7), (13, 6, 4)])
def test_many_small_groups_count_where_the_silhouette_peaks(count, size, spread):
    rng = np.random.default_rng(0)
    rows = np.repeat(3 * spread * np.eye(count, 14), size, axis=0)
    choice = streamclust.fit(rows + rng.normal(size=rows.shape), "auto", scale="none").k_choice
    assert choice.picked == count


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.filterwarnings("ignore::streamclust.StreamclustWarning")
def test_small_clusters_that_chance_gives_are_neither_picked_nor_listed(seed):
    choice = streamclust.fit(np.random.default_rng(seed).random((250, 2)), "auto").k_choice
    assert [scores.k for scores in choice.scores] == list(range(2, 9))
    assert not is_beaten(choice)


def test_a_slightly_higher_index_does_not_outweigh_the_silhouette():
    def picked(*rows):
        table = [Scores(k, 1, *row, *[None] * 5, 0.1, ()) for k, row in enumerate(rows, 2)]
        return pick(table)[0].k

    assert picked((0.6, 100), (0.58, 108)) == 2
    assert picked((0.6, 100), (0.55, 150)) == 3
    assert picked((0.6, 100), (0.5, 900)) == 2


@pytest.mark.parametrize(
    "options", [{}, {"metric": "cosine"}, {"local_search": False}, {"method": "agglomerative"}]
)
@pytest.mark.filterwarnings("ignore::streamclust.StreamclustWarning")
def test_the_squared_error_never_rises_with_k(options):
    rows = np.random.default_rng(1).normal(size=(120, 3))
    choice = streamclust.fit(rows, [*range(2, 60), 63, 64, 70], **options).k_choice
    assert len(choice.scores) == 61
    assert all(more.sse < fewer.sse for fewer, more in itertools.pairwise(choice.scores))
    assert not is_beaten(choice)
