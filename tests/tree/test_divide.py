"""The first block's entries keep faint groups apart in many columns."""

import numpy as np
import pytest

from streamclust.kernels.threads import using_threads
from streamclust.tree import divide
from tests.support import grow, identical

WIDTH, N_GROUPS, MAX_ENTRIES = 256, 20, 4096


def groups(gap):
    """Shuffled rows of unit noise, round centres that are about `gap` apart."""
    rng = np.random.default_rng(0)
    centers = rng.normal(0, gap / np.sqrt(2 * WIDTH), (N_GROUPS, WIDTH))
    labels = rng.integers(N_GROUPS, size=12_000)
    return (centers[labels] + rng.normal(size=(len(labels), WIDTH))).astype(np.float32), labels


def entries_of(rows, **settings):
    return grow(rows, max_entries=MAX_ENTRIES, **settings).flushed().entries


def test_faint_wide_groups_get_entries_of_their_own():
    rows, labels = groups(6)
    # The tree cannot see the last columns, in which an entry's mean gives each group's share.
    marked = np.column_stack([rows, np.eye(N_GROUPS, dtype=np.float32)[labels]])
    entries = entries_of(marked, column_weights=(1.0,) * WIDTH + (0.0,) * N_GROUPS)
    purity = np.average(entries.means[:, WIDTH:].max(axis=1), weights=entries.weights)
    assert purity > 0.85


def test_chunks_and_threads_do_not_change_the_entries_of_faint_groups():
    rows, _ = groups(6)
    with using_threads(1):
        whole = entries_of(rows)
    with using_threads(2):
        assert identical(entries_of(rows, chunk=777), whole)


def test_clear_groups_take_no_time_for_components(monkeypatch):
    monkeypatch.setattr(divide, "principal_components", lambda *_: pytest.fail("not needed"))
    rows, _ = groups(30)
    assert entries_of(rows).weights.sum() == len(rows)
