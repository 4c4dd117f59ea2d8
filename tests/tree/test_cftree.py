import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans

from streamclust.arrays import Block, as_rows
from streamclust.core.summary import Summary
from streamclust.errors import InputError
from streamclust.kernels.threads import using_threads
from streamclust.tree.condense import condense
from tests.support import blobs, grow, identical

SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "sorted": lambda rng, size: np.sort(rng.normal(size=size), axis=0),
    "heavy tails": lambda rng, size: rng.standard_cauchy(size=size),
    "repeats": lambda rng, size: rng.integers(3, size=size) * 0.1,
    "far": lambda rng, size: rng.normal(size=size) + 1e9,
}


@st.composite
def data(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    size = draw(st.sampled_from([1, 2, 40, 700, 5000])), draw(st.sampled_from([1, 2, 9, 35]))
    rows = SHAPES[draw(st.sampled_from(sorted(SHAPES)))](rng, size)
    return rows, rng.lognormal(0, draw(st.sampled_from([0.0, 3.0])), len(rows))


tree_settings = st.fixed_dictionaries(
    {
        "max_entries": st.sampled_from([1, 2, 9, 60, 300]),
        "branching_factor": st.sampled_from([2, 3, 8, 128]),
        "threshold": st.sampled_from([None, None, 0.0, 0.4]),
        "criterion": st.sampled_from(["radius", "diameter"]),
        "scaling": st.sampled_from(["none", "zscore", "minmax"]),
    }
)


def assert_conserved(summary, rows, weights):
    # About a real row, so that the reference itself loses no digits far from the origin.
    origin, spread = rows[0], np.ptp(rows, axis=0).max()
    mean = np.average(rows - origin, axis=0, weights=weights)
    slack = 1e-9 * spread + 1e-14 * np.abs(origin).max()
    np.testing.assert_allclose(summary.weights.sum(), weights.sum(), rtol=1e-12)
    found = np.average(summary.means - origin, axis=0, weights=summary.weights)
    np.testing.assert_allclose(found, mean, atol=slack)
    between = summary.weights @ (summary.means - origin - mean) ** 2
    error = weights @ (rows - origin - mean) ** 2
    within = summary.squared_deviations.sum(axis=0)
    np.testing.assert_allclose(
        within + between, error, rtol=1e-9, atol=weights.sum() * slack * spread
    )
    assert np.array_equal(summary.exemplars, rows[summary.row_numbers])


@given(data(), tree_settings)
def test_weight_mean_and_squared_error_are_conserved(rows_and_weights, settings):
    rows, weights = rows_and_weights
    tree = grow(rows, weights, **settings)
    tree.check()
    tree.flush()
    tree.check()
    assert_conserved(tree.entries, rows, weights)
    smaller = condense(tree.entries, 5, tree.scale)
    assert smaller.size == min(5, tree.entries.size)
    assert_conserved(smaller, rows, weights)
    if settings["threshold"] is not None:
        assert tree.extents().max() <= tree.threshold * (1 + 1e-6)


@given(data(), tree_settings, st.integers(7, 900), st.sampled_from([None, 300.0]))
def test_chunk_sizes_change_nothing(rows_and_weights, settings, chunk, half_life):
    whole, chunked = (
        grow(*rows_and_weights, size, **settings, half_life=half_life).flushed()
        for size in (None, chunk)
    )
    assert identical(whole.entries, chunked.entries)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("n_rows", "width"), [(200_000, 3), (40_000, 70)])
def test_threads_change_nothing(shape, n_rows, width):
    rows = SHAPES[shape](np.random.default_rng(0), (n_rows, width))
    summaries = []
    for n_jobs in (1, 2, 7):
        with using_threads(n_jobs):
            summaries.append(grow(rows, max_entries=500, scaling="zscore").flushed().entries)
    assert identical(*summaries[:2])
    assert identical(*summaries[1:])


def test_float32_rows_give_the_tree_of_the_same_values_in_float64():
    rows = np.random.default_rng(0).normal(size=(30_000, 40)).astype(np.float32)
    assert identical(grow(rows).flushed().entries, grow(rows.astype(float)).flushed().entries)


def test_a_tree_of_50_000_entries_goes_on_from_a_pickle_as_if_unbroken():
    rows = as_rows(blobs(300_000)[0])
    unbroken = grow(rows, max_entries=64_000).flushed()
    tree = grow(rows[:170_000], max_entries=64_000)
    assert tree.flushed().entries.size > 50_000
    tree = pickle.loads(pickle.dumps(tree))
    tree.add(Block(rows[170_000:], np.ones(130_000), np.arange(170_000, 300_000)))
    tree.flush()
    tree.check()
    assert identical(tree.entries, unbroken.entries)


@pytest.mark.parametrize("branching_factor", [4, 128])
def test_as_many_distinct_rows_as_the_budget_are_kept_exactly(branching_factor):
    rng = np.random.default_rng(0)
    distinct = rng.normal(size=(300, 5))
    picks = np.minimum(rng.integers(300, size=200_000), np.arange(200_000) // 500)
    summary = (
        grow(distinct[picks], max_entries=300, branching_factor=branching_factor).flushed().entries
    )
    summary = summary.take(np.argsort(summary.row_numbers))
    _, firsts, counts = np.unique(picks, return_index=True, return_counts=True)
    assert summary.is_exact
    assert np.array_equal(summary.row_numbers, np.sort(firsts))
    assert np.array_equal(summary.means, distinct[picks[np.sort(firsts)]])
    assert np.array_equal(summary.weights, counts[np.argsort(firsts)])


@pytest.mark.parametrize("factor", [2.0**-300, 2.0**300])
def test_the_unit_changes_nothing(factor):
    rows = blobs(50_000)[0]
    plain, scaled = grow(rows).flushed().entries, grow(rows * factor).flushed().entries
    assert np.array_equal(plain.weights, scaled.weights)
    assert np.array_equal(plain.means * factor, scaled.means)


@pytest.mark.parametrize("criterion", ["radius", "diameter"])
def test_a_threshold_stands_while_the_budget_allows(criterion):
    rows = blobs(150_000)[0]
    tree = grow(rows, max_entries=2000, threshold=0.5, criterion=criterion).flushed()
    assert tree.threshold == 0.5
    assert 0.45 < tree.extents().max() <= 0.5
    tight = grow(rows, max_entries=30, threshold=0.1, criterion=criterion).flushed()
    assert 0.1 < tight.extents().max() <= tight.threshold < 3


def test_far_rows_keep_entries_of_their_own():
    rows = blobs(2_000_000)[0]
    far, angles = np.arange(20) * 100_000 + 777, np.arange(20) * np.pi / 10
    rows[far] = 60 * np.column_stack([np.cos(angles), np.sin(angles)])
    summary = grow(rows, max_entries=4096).flushed().entries
    assert set(far) <= set(summary.row_numbers[summary.weights == 1])


def test_the_scale_is_that_of_all_rows():
    rng = np.random.default_rng(0)
    rows, weights = rng.normal(size=(60_000, 3)) * [5, 1, 0] + [1e6, 0, 0.1], rng.random(60_000)
    rows[:30_000, 1] = 7
    mean = np.average(rows, axis=0, weights=weights)
    deviations = np.sqrt(np.average((rows - mean) ** 2, axis=0, weights=weights))
    zscore, minmax = (
        grow(rows, weights, scaling=kind).flushed().scale for kind in ("zscore", "minmax")
    )
    np.testing.assert_allclose(zscore, [*1 / deviations[:2], 0], rtol=1e-9)
    np.testing.assert_allclose(minmax, [*1 / np.ptp(rows, axis=0)[:2], 0])


def test_weights_halve_over_a_half_life_and_faded_entries_go():
    rows = np.repeat([[0.0], [1.0], [2.0]], [1000, 50_000, 1000], axis=0)
    summary = grow(rows, half_life=1000.0).flushed().entries
    assert summary.means.ravel().tolist() == [1, 2]
    remembered = 1 / (1 - 2 ** (-1 / 1000))
    np.testing.assert_allclose(summary.weights, remembered / 2, rtol=1e-6)


@pytest.mark.parametrize(
    ("unit", "weight", "cause"),
    [(1e-170, 1.0, "too little to square"), (1e140, 1e100, "overflows")],
)
def test_squares_out_of_range_are_refused(unit, weight, cause):
    with pytest.raises(InputError, match=cause):
        grow(blobs()[0] * unit, np.full(5000, weight)).flush()


def test_the_features_of_the_paper_can_be_read_from_an_entry():
    rows = np.random.default_rng(0).normal(size=(30, 3))
    entry = Summary.of_rows(rows).merged(np.zeros(30, int), np.ones(3))
    gaps = np.linalg.norm(rows - rows.mean(axis=0), axis=1)
    np.testing.assert_allclose(entry.linear_sums[0], rows.sum(axis=0))
    np.testing.assert_allclose(entry.square_sums, (rows**2).sum())
    np.testing.assert_allclose(entry.radii(), np.sqrt((gaps**2).mean()))
    np.testing.assert_allclose(entry.diameters(), np.sqrt((pdist(rows) ** 2).mean()))
    assert entry.row_numbers[0] == gaps.argmin()


def test_a_slow_drift_does_not_pile_up_in_the_entries_at_its_front():
    # So many blocks pass that no single one adds much to the mean entry's error.
    rows = (
        np.random.default_rng(0).normal(size=(2_000_000, 2))
        + np.linspace(0, 300, 2_000_000)[:, None]
    )
    errors = grow(rows, max_entries=32).flushed().entries.squared_errors()
    evenly = 2_000_000 * (2 + 2 * (300 / 26) ** 2 / 12)
    assert errors.sum() < 2 * evenly


@given(seed=st.integers(0, 10**6), offset=st.sampled_from([0.0, 1e9]))
def test_repeats_are_found_whatever_else_shares_their_keys(seed, offset):
    rows = np.random.default_rng(seed).integers(-2, 3, (20, 3)) * [1.0, -1e-12, 1.0] + offset
    labels = Summary.of_rows(rows).label_repeats()
    labels = np.arange(len(rows)) if labels is None else labels
    assert ((labels[:, None] == labels) == (rows[:, None] == rows).all(axis=2)).all()


@pytest.mark.parametrize(("n_rows", "budget", "factor"), [(2000, 256, 1.6), (4096, 64, 4)])
def test_scarce_entries_go_where_they_remove_most_error(n_rows, budget, factor):
    rows = np.random.default_rng(2).standard_cauchy((n_rows, 2))
    error = grow(rows, max_entries=budget).flushed().entries.squared_deviations.sum()
    assert error < factor * KMeans(budget, n_init=1, random_state=0).fit(rows).inertia_


def test_a_large_group_near_the_threshold_is_cut_into_few_entries():
    rows = np.random.default_rng(0).normal(size=(20_000, 2))  # whose radius is 1.4
    assert grow(rows, max_entries=4096, threshold=1.0).flushed().entries.size < 10


def test_only_a_small_flush_leaves_room_for_more_rows():
    rows = np.random.default_rng(0).normal(size=(16_384 + 8000, 2))
    rows[16_384:] += 100  # past the first block, so that these rows need new entries
    assert grow(rows).flushed().entries.size == 256
    assert grow(rows[:18_500]).flushed().entries.size < 230


def test_a_pickle_holds_no_scratch_space():
    tree = grow(np.random.default_rng(0).normal(size=(65_536, 2)))
    assert len(pickle.dumps(tree)) < 2 * sum(array.nbytes for array in tree.entries)


def test_no_entry_mixes_the_rows_before_and_after_a_constant_column_changes():
    rows = np.column_stack([np.arange(16_000) >= 12_000, np.random.default_rng(0).random(16_000)])
    entries = grow(rows, max_entries=128).flushed().entries
    assert not entries.squared_deviations[:, 0].any()
