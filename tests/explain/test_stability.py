"""The stability of each k, and the index that it is made of."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import streamclust
from streamclust.selection.stability import _agreement
from tests.support import blobs

HEXAGON = 12 * np.array([[np.cos(turn), np.sin(turn)] for turn in np.arange(6) * np.pi / 3])


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), min_size=2, max_size=30))
def test_the_index_is_scikit_learn_s(pairs):
    first, second = np.array(pairs).T
    assert _agreement(first, second) == pytest.approx(adjusted_rand_score(first, second))


@pytest.mark.parametrize("method", ["kmeans", "agglomerative", "pam", "gmm"])
@pytest.mark.parametrize("n_rows", [150, 8000])
def test_only_the_true_k_repeats_itself(method, n_rows, tmp_path):
    rows = blobs(n_rows, HEXAGON)[0]
    streamclust.fit(rows, [2, 4, 6, 10], method=method, max_entries=300, model=tmp_path / "m")
    scores = streamclust.load(tmp_path / "m").k_choice.scores
    stability = {row.k: row.stability for row in scores}
    assert stability.pop(6) > 0.99
    assert max(stability.values()) < 0.95
