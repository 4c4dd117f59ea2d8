import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster.hierarchy import cophenet, is_monotonic, is_valid_linkage
from scipy.spatial.distance import pdist, squareform

from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.methods.hierarchy.diana import diana, hierarchy
from streamclust.options import Options

quickly = settings(derandomize=True, deadline=None, max_examples=40)
seeds = st.integers(0, 10**6)


def textbook(distances):
    """For each pair of items, the diameter of the cluster whose split parts them."""
    heights, waiting = np.zeros_like(distances), [list(range(len(distances)))]
    while waiting:
        rest, splinter = waiting.pop(), []
        diameter = distances[np.ix_(rest, rest)].max()
        while len(rest) > 1:
            gains = distances[np.ix_(rest, rest)].sum(axis=1) / (len(rest) - 1)
            if splinter:
                gains = (gains - distances[np.ix_(rest, splinter)].mean(axis=1)).round(12)
                if gains.max() <= 0:
                    break
            splinter.append(rest.pop(np.isclose(gains, gains.max(), 1e-13, 0).argmax()))
        heights[np.ix_(rest, splinter)] = heights[np.ix_(splinter, rest)] = diameter
        waiting += [sorted(part) for part in (rest, splinter) if len(part) > 1]
    return heights


def heights_of(tree):
    assert is_valid_linkage(tree)
    assert is_monotonic(tree)
    return squareform(cophenet(tree))


def build(rows, weights):
    return hierarchy(Summary.of_rows(rows, weights), Space(np.ones(rows.shape[1])), Options())


@quickly
@given(seeds, st.integers(2, 60), st.sampled_from(["normal", "heavy tails", "ties", "no metric"]))
def test_equals_the_textbook(seed, count, kind):
    rng = np.random.default_rng(seed)
    condensed = {
        "normal": pdist(rng.normal(size=(count, 3))),
        "heavy tails": pdist(rng.standard_cauchy((count, 2))),
        "ties": pdist(rng.integers(0, 4, (count, 3)), "cityblock"),
        "no metric": rng.random(count * (count - 1) // 2),
    }[kind]
    distances = squareform(condensed)
    assert (heights_of(diana(distances)) == textbook(distances)).all()


@quickly
@given(seeds, st.integers(2, 30))
def test_a_weight_equals_copies(seed, count):
    rng = np.random.default_rng(seed)
    rows, weights = rng.normal(size=(count, 2)), rng.integers(1, 6, count)
    firsts = np.cumsum(weights) - weights
    expected = textbook(squareform(pdist(np.repeat(rows, weights, axis=0))))
    np.testing.assert_allclose(heights_of(build(rows, weights)), expected[np.ix_(firsts, firsts)])


def test_the_example_of_kaufman_and_rousseeuw():
    tree = diana(squareform([2, 6, 10, 9, 5, 9, 8, 4, 5, 3]))
    assert tree.tolist() == [[0, 1, 2, 2], [3, 4, 3, 2], [2, 6, 5, 3], [5, 7, 10, 5]]


@pytest.mark.parametrize("far", [1e12, 1e100])
def test_a_far_outlier_leaves_no_trace_in_the_rest(far):
    rows = np.random.default_rng(0).normal(size=(50, 2))
    with_outlier = heights_of(build(np.vstack([[far, 0], rows]), None))
    assert (with_outlier[1:, 1:] == heights_of(build(rows, None))).all()


@pytest.mark.parametrize("weight", [0.01, 1e-200])
def test_equal_fractional_weights_act_as_single_rows(weight):
    rows = np.random.default_rng(1).normal(size=(50, 2))
    assert (build(rows, np.full(50, weight)) == build(rows, None)).all()


def test_one_item_and_equal_items():
    assert diana([[0]]).shape == (0, 4)
    assert not heights_of(diana(np.zeros((5, 5)))).any()
