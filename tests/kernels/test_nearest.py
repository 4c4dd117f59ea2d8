import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamclust.arrays import as_rows
from streamclust.kernels.distances import squared_distances_to
from streamclust.kernels.nearest import nearest_centers
from streamclust.kernels.screening import fingerprint
from streamclust.kernels.threads import using_threads


def all_squared(rows, centers, scale):
    return (((rows.astype(float)[:, None] - centers) * scale) ** 2).sum(axis=2)


def assert_nearest(rows, centers, scale):
    squared = all_squared(rows, centers, scale)
    found = nearest_centers(as_rows(rows), centers, scale)
    assert found.min() >= 0
    np.testing.assert_allclose(
        squared[np.arange(len(rows)), found], squared.min(axis=1), rtol=1e-13
    )


@given(
    seed=st.integers(0, 10**6),
    n_rows=st.integers(1, 150),
    n_centers=st.integers(1, 70),
    width=st.sampled_from([1, 2, 7, 8, 9, 31, 32, 33, 100]),
    dtype=st.sampled_from([np.float32, np.float64]),
    unit=st.sampled_from([1.0, 1e-30, 1e25]),
    offset=st.sampled_from([0.0, 1e6]),
    outlier=st.sampled_from([1.0, 1e6, 1e12]),
)
def test_finds_the_true_nearest(seed, n_rows, n_centers, width, dtype, unit, offset, outlier):
    rng = np.random.default_rng(seed)
    rows, centers = rng.normal(size=(n_rows, width)), rng.normal(size=(n_centers, width))
    rows[rng.integers(n_rows)] *= outlier
    centers[rng.integers(n_centers)] *= outlier
    scale = rng.choice([0.0, 1e-3, 1.0, 50.0], width)
    assert_nearest(((rows + offset) * unit).astype(dtype), (centers + offset) * unit, scale)


@pytest.mark.parametrize("width", [2, 16, 48, 800])
@pytest.mark.parametrize("nudge", [1e-3, 1e-6, 1e-10])
def test_close_calls_are_settled_in_float64(width, nudge):
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(30, width))
    first, second = rng.integers(30, size=(2, 500))
    share = 0.5 + nudge * rng.normal(size=(500, 1))
    assert_nearest(share * centers[first] + (1 - share) * centers[second], centers, np.ones(width))


@pytest.mark.parametrize("unit", [1e-140, 1e140])
def test_units_that_float32_cannot_hold(unit):
    rng = np.random.default_rng(0)
    assert_nearest(rng.normal(size=(99, 40)) * unit, rng.normal(size=(20, 40)) * unit, np.ones(40))


@pytest.mark.parametrize("width", [3, 40])
def test_the_first_of_equals_wins_on_any_number_of_threads(width):
    rng = np.random.default_rng(0)
    rows, centers = rng.integers(2, size=(20_000, width)), rng.integers(2, size=(40, width)) * 1.0
    expected = all_squared(rows, centers, 1).argmin(axis=1)
    for n_jobs in (1, 5):
        with using_threads(n_jobs):
            assert (nearest_centers(as_rows(rows), centers, np.ones(width)) == expected).all()


@pytest.mark.parametrize("width", [1, 3, 5, 40])
@pytest.mark.parametrize("n_centers", [127, 128, 129, 700])
def test_many_centres_with_rows_on_top_of_them(width, n_centers):
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(n_centers, width))
    centers[-1] = centers[3] * (1 + 1e-7)
    rows = np.concatenate([centers, rng.normal(size=(100, width))])
    found = nearest_centers(as_rows(rows), centers, np.ones(width))
    assert (found == all_squared(rows, centers, 1).argmin(axis=1)).all()


def test_a_barred_centre_gives_the_second_nearest():
    rng = np.random.default_rng(0)
    rows, centers = as_rows(rng.normal(size=(300, 40))), rng.normal(size=(25, 40))
    first, second = all_squared(rows, centers, 1).argsort(axis=1).T[:2]
    assert (nearest_centers(rows, centers, np.ones(40), first.copy()) == second).all()


@pytest.mark.parametrize("width", [2, 40])
@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e200])
def test_a_bad_row_gets_no_centre_and_harms_no_other(width, bad):
    rng = np.random.default_rng(0)
    rows, centers = rng.normal(size=(100, width)), rng.normal(size=(20, width))
    expected = all_squared(rows, centers, 1).argmin(axis=1)
    rows[[0, 41], 1], expected[[0, 41]] = bad, -1
    assert (nearest_centers(as_rows(rows), centers, np.ones(width)) == expected).all()


def test_distances_to_given_centres():
    rng = np.random.default_rng(0)
    rows, centers, scale = rng.normal(size=(50, 11)), rng.normal(size=(4, 11)), rng.random(11)
    which = rng.integers(4, size=50)
    expected = all_squared(rows, centers, scale)[np.arange(50), which]
    np.testing.assert_allclose(squared_distances_to(as_rows(rows), centers, which, scale), expected)


def test_a_fingerprint_sees_changes_and_bad_values():
    rows = np.random.default_rng(0).normal(size=(30_000, 3))
    marks = fingerprint(as_rows(rows))
    assert np.isfinite(marks).all()
    assert not np.array_equal(fingerprint(as_rows(rows[::-1])), marks)
    for bad in (np.nan, -np.inf, 2e145):
        rows[-1, -1] = bad
        assert np.isnan(fingerprint(as_rows(rows))).tolist() == [False, True]
