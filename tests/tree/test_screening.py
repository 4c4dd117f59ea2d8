"""Which values a tree takes for wild, in any order of rows, and that it loses none."""

import numpy as np
import pytest

from streamclust.arrays import Block, as_rows
from streamclust.tree.screening.screen import Screen
from streamclust.tree.screening.tree import ScreenedTree
from streamclust.tree.settings import TreeSettings
from tests.support import blobs, grow, identical

N_ROWS = 30_000  # several blocks, at this budget


def screened(rows, weights=None, chunk=None, has_one_unit=False, **settings):
    rows, scaling = as_rows(rows), "none" if has_one_unit else "zscore"
    settings = TreeSettings(rows.shape[1], 128, scaling=scaling, **settings)
    tree = ScreenedTree(settings, Screen.empty(rows.shape[1], has_one_unit))
    weights = np.ones(len(rows)) if weights is None else weights
    for start in range(0, len(rows), chunk or len(rows)):
        part = slice(start, start + (chunk or len(rows)))
        tree.add(Block(rows[part], weights[part], np.arange(len(rows))[part]))
    tree.flush()
    return tree


def spoilt(count, make, columns=0, n_rows=N_ROWS):
    """Rows of which `count` have values from `make`, and which those are."""
    rng, rows = np.random.default_rng(5), 50 + blobs(n_rows)[0]
    chosen = rng.permutation(n_rows) < count
    rows[chosen, columns] = make(rng, rows[chosen, columns])
    return rows, chosen


ORDERS = {
    "shuffled": lambda rows, chosen: np.arange(len(rows)),
    "first": lambda rows, chosen: np.argsort(~chosen, kind="stable"),
    "last": lambda rows, chosen: np.argsort(chosen, kind="stable"),
    "by value": lambda rows, chosen: np.argsort(rows[:, 0]),
}
WILD = {  # how many rows, their values, the columns, and the codes to be found
    "a typo": (1, lambda rng, old: 5e12, 0, []),
    "a code twice": (2, lambda rng, old: -999, 0, []),
    "a code": (900, lambda rng, old: -999, 0, [-999]),
    "a common code": (12_000, lambda rng, old: 9999, 0, [9999]),
    "three codes": (900, lambda rng, old: rng.integers(997, 1000, len(old)), 0, [997, 998, 999]),
    "a code in all columns": (900, lambda rng, old: -99, slice(None), [-99, -99]),
    "another unit": (200, lambda rng, old: 1000 * old, 0, []),
    "garbage": (200, lambda rng, old: rng.uniform(-1e9, 1e9, old.shape), slice(None), []),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("kind", WILD)
def test_wild_rows_are_held_apart_and_out_of_the_scale(kind, order):
    *how, codes = WILD[kind]
    rows, chosen = spoilt(*how)
    tree = screened(rows[ORDERS[order](rows, chosen)])
    assert (tree.fences.are_wild(rows) == chosen).all()
    assert [code for _, code in tree.fences.codes] == codes
    assert tree.screen.n_coded_rows == (chosen.sum() if codes else 0)
    assert (tree.entries.weights.sum(), tree.wild.weights.sum()) == ((~chosen).sum(), chosen.sum())
    assert 1 / tree.scale == pytest.approx(rows[~chosen].std(axis=0))
    tree.check()


GROUPS = {  # how many rows, their values, the columns, and whether they count for the scale
    "three alike": (3, lambda rng, old: rng.normal([900, 70], 1, old.shape), slice(None), False),
    "close in one column": (40, lambda rng, old: rng.normal(900, 1, old.shape), 0, False),
    "a twentieth": (1500, lambda rng, old: rng.normal(900, 1, old.shape), 0, False),
    "a fifth": (6000, lambda rng, old: rng.normal(900, 1, old.shape), 0, True),
    "wide but alike": (40, lambda rng, old: rng.normal(9e3, 1e3, old.shape), slice(None), True),
    "a fiftieth in another unit": (600, lambda rng, old: 1000 * old, 0, True),
    "whole numbers": (
        1500,
        lambda rng, old: rng.normal(900, 0.5, old.shape).round(),
        slice(None),
        False,
    ),
    "a flat price": (
        1500,
        lambda rng, old: rng.normal([499, 80], [0, 1], old.shape),
        slice(None),
        False,
    ),
    "often zero": (6000, lambda rng, old: 0, 0, True),
    "mostly one value": (20_000, lambda rng, old: 999, 0, True),
}


@pytest.mark.parametrize("order", ["shuffled", "first", "last"])
@pytest.mark.parametrize("kind", GROUPS)
def test_far_groups_stay(kind, order):
    *how, is_in_scale = GROUPS[kind]
    rows, chosen = spoilt(*how)
    tree = screened(rows[ORDERS[order](rows, chosen)])
    assert not tree.fences.ends
    assert (tree.entries.weights.sum(), tree.wild.size) == (N_ROWS, 0)
    assert 1 / tree.scale == pytest.approx((rows if is_in_scale else rows[~chosen]).std(axis=0))


def test_a_code_in_the_rows_of_one_cluster_is_a_code_still():
    rows, groups = blobs(N_ROWS)
    rows[np.flatnonzero(groups == 3)[:3000], 0] = -999
    assert screened(rows).fences.codes == ((0, -999),)


def test_a_value_that_a_heavy_tail_reaches_is_a_code_only_if_it_is_common():
    rows = np.random.default_rng(4).pareto(0.7, (4000, 1))
    far = 6 * rows.max()
    rows[:20] = far
    assert not screened(rows).fences.ends
    rows[:200] = far
    assert screened(rows).fences.codes == ((0, far),)


def test_a_rare_zero_is_a_code_and_a_stray_beyond_a_group_is_one_still():
    rows, chosen = spoilt(40, lambda rng, old: rng.normal(900, 1, old.shape))
    rows[~chosen, 0] = np.where(np.arange((~chosen).sum()) % 50, rows[~chosen, 0] + 100, 0)
    rows[np.flatnonzero(~chosen)[1:3], 0] = 400, 1e6
    fences = screened(rows).fences
    assert fences.codes == ((0, 0.0),)
    assert sorted(rows[fences.are_strays(rows), 0]) == [400, 1e6]


ORDINARY = {
    "lognormal": lambda rng, shape: rng.lognormal(0, 2.5, shape),
    "pareto": lambda rng, shape: rng.pareto(0.8, shape),
    "rare amounts": lambda rng, shape: rng.lognormal(3, 1, shape) * (rng.random(shape) < 0.01),
    "a rare fee": lambda rng, shape: rng.normal(100, 1, shape) * (rng.random(shape) < 0.005),
    "round gifts": lambda rng, shape: (
        rng.choice([*range(1, 9), 10, 20, 50, 100, 1000], shape) * (rng.random(shape) < 0.1)
    ),
    "few values": lambda rng, shape: rng.choice([1.0, 2, 3, 500], shape, p=[0.4, 0.3, 0.29, 0.01]),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_heavy_tails_and_sparse_columns_give_the_tree_that_z_scores_give(kind):
    rows = ORDINARY[kind](np.random.default_rng(1), (5000, 12))
    plain = grow(rows, max_entries=128, scaling="zscore").flushed()
    assert identical(screened(rows).entries, plain.entries)


def test_in_one_unit_a_value_is_far_only_beside_the_widest_column():
    rows = spoilt(1, lambda rng, old: 500)[0] * [1, 100]
    assert screened(rows).fences.ends
    assert not screened(rows, has_one_unit=True).fences.ends
    assert screened(spoilt(1, lambda rng, old: 500)[0], has_one_unit=True).fences.ends


def test_a_far_row_with_much_of_the_weight_is_no_stray():
    rows, chosen = spoilt(1, lambda rng, old: 900)
    assert screened(rows, np.where(chosen, 30.0, 1)).fences.ends
    assert not screened(rows, np.where(chosen, 3000.0, 1)).fences.ends


@pytest.mark.parametrize("half_life", [None, 5, 4000])
def test_chunks_change_nothing(half_life):
    rows = spoilt(900, lambda rng, old: rng.choice([-999] * 9 + [1e5], len(old)) + 0 * old)[0]
    rows[-3000:, 0] = -999
    whole, cut = (screened(rows, chunk=chunk, half_life=half_life) for chunk in (None, 777))
    assert identical(whole.entries, cut.entries)
    assert identical(whole.wild, cut.wild)


@pytest.mark.parametrize("order", ORDERS)
def test_merged_trees_judge_all_their_rows_together(order):
    rows, chosen = spoilt(9000, lambda rng, old: -999)
    rows[np.flatnonzero(~chosen)[:2], 1] = 1e7, -1e5
    rows = rows[ORDERS[order](rows, chosen)]
    merged = screened(rows[:5000])
    for start in range(5000, N_ROWS, 5000):
        merged.absorb(screened(rows[start : start + 5000]), start)
    wild = (rows[:, 0] == -999) | (np.abs(rows[:, 1]) > 1000)
    assert (merged.fences.are_wild(rows) == wild).all()
    assert merged.entries.weights.sum() == (~wild).sum()
    assert 1 / merged.scale == pytest.approx(rows[~wild].std(axis=0))
    assert (rows[merged.strays.row_numbers] == merged.strays.exemplars).all()


def test_strays_in_many_columns_are_not_taken_for_groups():
    rng = np.random.default_rng(2)
    clean = 30 + 3 * rng.normal(size=(5, 60))[rng.integers(5, size=10_000)]
    clean += rng.normal(size=clean.shape)
    rows = np.where(
        rng.random(clean.shape) < 0.002, clean * rng.uniform(50, 200, clean.shape), clean
    )
    tree = screened(rows, rng.lognormal(0, 1, len(rows)))
    assert (tree.fences.are_wild(rows) == (rows != clean).any(axis=1)).all()
