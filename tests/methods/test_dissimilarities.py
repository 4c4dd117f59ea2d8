import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

from streamclust.errors import InputError
from streamclust.methods.dissimilarities import as_dissimilarities


@pytest.fixture
def matrix():
    return squareform(pdist(np.random.default_rng(0).normal(size=(803, 2))))


def test_a_sound_matrix_is_not_copied(matrix):
    for given in (matrix, matrix.astype(np.float32), np.asfortranarray(matrix)):
        checked = as_dissimilarities(given)
        assert np.shares_memory(checked, given)
        assert checked.flags.c_contiguous
        assert given.flags.writeable


@pytest.mark.parametrize("convert", [list, np.array, pd.DataFrame])
def test_other_containers(convert):
    assert as_dissimilarities(convert([[0, 3], [3, 0]])).tolist() == [[0, 3], [3, 0]]


def test_rounding_errors_are_mended_in_a_copy(matrix):
    flawed = matrix.copy()
    flawed[5, 700] *= 1 + 1e-12
    flawed[9, 9], flawed[10, 10] = 1e-15, -1e-15
    assert (as_dissimilarities(flawed) == matrix).all()
    assert flawed[9, 9] == 1e-15


@pytest.mark.parametrize("value", [np.nan, np.inf, -1.0, 1e200])
@pytest.mark.parametrize("place", [(0, 1), (802, 801), (70, 802), (512, 255)])
def test_a_bad_value_is_named(matrix, value, place):
    matrix[place] = value
    with pytest.raises(InputError, match=f"between items {place[0]} and {place[1]} is"):
        as_dissimilarities(matrix)


@pytest.mark.parametrize("value", [np.nan, np.inf, -1.0, 1.0])
def test_a_bad_diagonal_is_named(matrix, value):
    matrix[77, 77] = value
    with pytest.raises(InputError, match="item 77 to itself"):
        as_dissimilarities(matrix)


def test_asymmetry_is_named(matrix):
    matrix[801, 64] += 1
    with pytest.raises(InputError, match="not symmetric: between items 64 and 801"):
        as_dissimilarities(matrix)


def test_huge_values_do_not_hide_a_flaw_elsewhere(matrix):
    matrix[0, 1:] = matrix[1:, 0] = 1e12
    matrix[5, 6] += 1
    with pytest.raises(InputError, match="not symmetric"):
        as_dissimilarities(matrix)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.ones(6), "squareform"),
        (np.ones((4, 2)), r"\(4, 2\)"),
        (np.ones((0, 0)), "at least one"),
        ([[0, 1], [1]], "real numbers"),
        ([["0", "1"], ["1", "0"]], "real numbers"),
        (np.zeros((2, 2), complex), "real numbers"),
        (np.ma.masked_equal([[0, 1], [1, 0]], 1), "none missing"),
    ],
)
def test_what_is_no_square_of_numbers(given, message):
    with pytest.raises(InputError, match=message):
        as_dissimilarities(given)
