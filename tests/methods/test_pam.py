"""`pam` on a dissimilarity matrix, and the swap step under it."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, squareform

from streamclust.arrays import read_only
from streamclust.errors import InputError, OptionError, StreamclustWarning
from streamclust.methods.medoids.pam import pam
from streamclust.methods.medoids.swaps import Assignment, price_swaps

quick = settings(derandomize=True, max_examples=40, deadline=None)
seeds = st.integers(0, 2**32)


def cost_of(matrix, weights, medoids):
    return weights @ matrix[list(medoids)].min(axis=0)


def best_swap(matrix, weights, medoids, candidate):
    return min(
        cost_of(matrix, weights, [*np.delete(medoids, place), candidate])
        for place in range(len(medoids))
    )


def random_matrix(n, seed=0):
    rows = np.random.default_rng(seed).normal(size=(n, 3))
    return cdist(rows, rows)


@quick
@given(seeds, st.integers(1, 11), st.integers(1, 5))
def test_finds_the_optimum_of_small_non_metric_matrices(seed, n, k):
    rng, k = np.random.default_rng(seed), min(k, n)
    matrix, weights = squareform(rng.integers(1, 9, n * (n - 1) // 2)), rng.uniform(0.1, 9, n)
    result = pam(matrix, k, weights, n_init=8)
    optimum = min(cost_of(matrix, weights, medoids) for medoids in combinations(range(n), k))
    assert result.cost == pytest.approx(optimum)
    assert result.cost == pytest.approx(weights @ matrix[result.medoids[result.labels], range(n)])
    assert result.labels[result.medoids].tolist() == list(range(k))


@quick
@given(seeds, st.integers(1, 7))
def test_swaps_are_priced_as_by_brute_force(seed, k):
    matrix, weights = random_matrix(29, seed), np.random.default_rng(seed).uniform(0, 5, 29)
    medoids = np.arange(k)
    state = Assignment.of(medoids, matrix[medoids], weights)
    costs = state.cost + price_swaps(state, read_only(matrix), np.arange(29))
    assert costs == pytest.approx([best_swap(matrix, weights, medoids, c) for c in range(29)])


@pytest.mark.parametrize("k", [1, 2, 12])
def test_no_swap_improves_one_run(k):
    matrix, weights = random_matrix(700), np.random.default_rng(1).exponential(size=700)
    result = pam(matrix, k, weights, n_init=1)
    best = min(best_swap(matrix, weights, result.medoids, c) for c in range(700))
    assert best == pytest.approx(result.cost, rel=1e-9)


def test_a_weight_acts_as_copies_and_zero_is_only_labelled():
    matrix, weights = random_matrix(40), np.random.default_rng(2).integers(0, 5, 40)
    copies = np.repeat(np.arange(40), weights)
    weighted, repeated = pam(matrix, 4, weights), pam(matrix[np.ix_(copies, copies)], 4)
    assert weighted.medoids.tolist() == copies[repeated.medoids].tolist()
    assert weighted.cost == pytest.approx(repeated.cost)
    assert (weighted.labels == matrix[weighted.medoids].argmin(axis=0)).all()


def test_units_types_and_threads_change_nothing():
    matrix = random_matrix(1200).astype(np.float32).astype(np.float64)
    expected = pam(matrix, 9, n_init=3, n_jobs=1).medoids.tolist()
    for other in (matrix * 1e-100, matrix * 1e100, matrix.astype(np.float32), matrix.T):
        assert pam(other, 9, n_init=3, n_jobs=4).medoids.tolist() == expected


def test_a_far_item_does_not_blur_the_others():
    matrix = random_matrix(200)
    with_far = np.pad(matrix, (0, 1), constant_values=1e30)
    with_far[-1, -1] = 0
    for k in (1, 3):
        assert pam(with_far, k + 1).medoids.tolist() == [*pam(matrix, k).medoids, 200]


def test_too_few_distinct_items_give_fewer_clusters():
    rows = np.array([[0.0], [5], [0], [9], [5], [9]])
    with pytest.warns(StreamclustWarning, match="Only 3 of the items differ"):
        result = pam(cdist(rows, rows), 5)
    assert (rows[result.medoids][result.labels] == rows).all()
    assert len(result.medoids) == 3


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((4,), OptionError, "from 1 to 3"),
        ((0,), OptionError, "clusters"),
        ((None,), OptionError, "from 1 to 3"),
        ((3, [1, 0, 1]), OptionError, "from 1 to 2"),
        ((2, [1, 1]), InputError, "each of the 3"),
        ((2, [1, -1, 1]), InputError, "Item 1 has the weight -1"),
        ((2, [1, 1, np.nan]), InputError, "Item 2"),
        ((2, [0, 0, 0]), InputError, "All weights are 0"),
        ((2, "abc"), InputError, "must be numbers"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        pam(random_matrix(3), *arguments)
