"""Rows that arrive group by group are summarised as well as shuffled ones."""

import pickle

import numpy as np
import pytest

from streamclust.arrays import Block, as_rows
from streamclust.core.summary import Summary
from streamclust.kernels.threads import using_threads
from streamclust.tree.novel import fit_better, has_novel_rows
from tests.support import grow, identical


def groups(labels, width, gap):
    rng = np.random.default_rng(3)
    centers = rng.standard_normal((labels.max() + 1, width), np.float32) * np.float32(gap)
    return centers[labels] + rng.standard_normal((len(labels), width), np.float32)


def purity(rows, marks, weights=None, **settings):
    """The share of the marks' variance that lies between entries. The tree cannot see them."""
    factors = (1.0,) * rows.shape[1] + (0.0,)
    marked = np.column_stack([rows, marks.astype(np.float32)])
    entries = grow(marked, weights, column_weights=factors, **settings).flushed().entries
    variance = np.cov(marks, aweights=weights, ddof=0)
    return 1 - entries.squared_deviations[:, -1].sum() / entries.weights.sum() / variance


def arriving(order, n_rows, n_groups):
    rng = np.random.default_rng(4)
    labels = np.arange(n_rows) * n_groups // n_rows
    times = {
        "sorted": labels,
        "overlapping": labels / n_groups + rng.normal(0, 0.08, n_rows),
        "some late": rng.uniform(np.where(labels < 0.75 * n_groups, 0, 0.6), 1),
    }
    return labels[np.argsort(times[order], kind="stable")]


@pytest.mark.parametrize(
    ("order", "n_rows", "width", "n_groups", "gap", "weight_spread"),
    [
        ("sorted", 30_000, 200, 10, 0.35, 0),
        ("sorted", 30_000, 200, 10, 0.35, 1),
        ("sorted", 30_000, 200, 150, 0.6, 0),
        ("sorted", 200_000, 6, 40, 4, 0),
        ("overlapping", 60_000, 100, 10, 0.6, 0),
        ("some late", 60_000, 100, 12, 0.6, 0),
    ],
)
def test_the_order_of_groups_does_not_mix_them(order, n_rows, width, n_groups, gap, weight_spread):
    rng, labels = np.random.default_rng(0), arriving(order, n_rows, n_groups)
    rows, weights = groups(labels, width, gap), rng.lognormal(0, weight_spread, n_rows)
    mixed = rng.permutation(n_rows)
    shuffled = purity(rows[mixed], labels[mixed] % 2, weights[mixed], max_entries=1024)
    assert purity(rows, labels % 2, weights, max_entries=1024) > max(0.8, shuffled - 0.03)


def test_a_short_run_within_one_long_group_gets_entries_of_its_own():
    labels = np.repeat([0, 1, 0], [150_000, 200, 50_000])
    assert purity(groups(labels, 24, 2), labels, max_entries=1024) > 0.95


@pytest.mark.parametrize("new_share", [0, 0.01])
def test_a_rare_new_group_is_told_from_a_change_in_the_old_ones_shares(new_share):
    rng = np.random.default_rng(0)
    later = np.where(rng.random(65_536) < new_share, 8, rng.integers(4, size=65_536))
    earlier, rows = np.split(
        as_rows(groups(np.r_[rng.integers(8, size=65_536), later], 24, 1.5)), 2
    )
    tree = grow(earlier)
    assert has_novel_rows(tree.entries, tree._indexed(), rows, tree.scale) == (new_share > 0)


def test_only_a_part_that_holds_a_new_group_fits_better_than_the_entries():
    # The parts: two old groups mixed, a new group, and two rows of an old one.
    sizes, labels = np.array([100, 100, 2]), np.r_[np.arange(100) % 2, [2] * 100, 0, 0]
    rows = as_rows(groups(np.r_[labels, np.arange(32_768) % 2], 60, 1))
    tree, order = grow(rows[202:]), np.arange(202)
    parts = Summary.of_rows(rows[:202]).merged(np.repeat(range(3), sizes), tree.scale)
    block = Block(rows[:202], np.ones(202), order)
    found = fit_better(parts, order, sizes, block, tree.entries, tree._indexed(), tree.scale)
    assert found.tolist() == [False, True, False]


def test_shuffled_blocks_are_not_divided():
    rows = as_rows(groups(np.random.default_rng(0).integers(20, size=132_768), 40, 0.5))
    tree = grow(rows[:32_768])
    for block in np.split(rows[32_768:], 50):
        assert not has_novel_rows(tree.entries, tree._indexed(), block, tree.scale)


@pytest.mark.parametrize(("width", "half_life"), [(9, None), (40, None), (40, 9000.0)])
def test_chunks_threads_and_pickling_change_nothing(width, half_life):
    rows = as_rows(groups(arriving("overlapping", 70_000, 12), width, 1.5))
    settings = {"scaling": "zscore", "half_life": half_life}
    with using_threads(1):
        whole = grow(rows, **settings).flushed()
    with using_threads(5):
        tree = pickle.loads(pickle.dumps(grow(rows[:40_000], chunk=777, **settings)))
        tree.add(Block(rows[40_000:], np.ones(30_000), np.arange(40_000, 70_000)))
        tree.flush()
    tree.check()
    assert identical(tree.entries, whole.entries)


@pytest.mark.parametrize("factor", [2.0**-300, 2.0**300])
def test_the_unit_changes_nothing(factor):
    rows = groups(arriving("sorted", 40_000, 8), 16, 1).astype(float)
    plain, scaled = grow(rows).flushed().entries, grow(rows * factor).flushed().entries
    assert np.array_equal(plain.means * factor, scaled.means)
