"""Each point's nearest neighbours: from a k-d tree in few dimensions, or else from all distances.

Cost: about m log m with the tree, and m^2 d without.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from streamclust.arrays import Floats, Ints, read_only
from streamclust.core.space import Space
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.threads import run_split, thread_count, threads_for
from streamclust.methods.hierarchy.spanning_tree import NOT_HELD
from streamclust.methods.pairwise import (
    FEWEST_STRIP_ROWS,
    STRIP_VALUES,
    pairwise_distances,
    scratch_bytes,
)

# Points whose matrix of distances is kept, where no tree can search them. With hundreds of
# columns, that makes HDBSCAN three to four times as fast.
_MOST_HELD = 1400

# From ids and a count to the distances and ids of so many neighbours of each, nearest first.
Search = Callable[[Ints, int], tuple[Floats, Ints]]


def held_distances(points: Floats, p: float) -> Floats:
    """All distances among the points, if there are few and they will be needed twice."""
    if not _holds_matrix(*points.shape):
        return NOT_HELD
    return read_only(pairwise_distances(points, None, Space(np.ones(points.shape[1]), p=p)))


def search_among(points: Floats, p: float, held: Floats, bound: float) -> Search:
    """A neighbour past `bound` may be missing. It is then infinitely far, and has the id m."""
    if not _suits_a_tree(*points.shape):
        return partial(_search_by_strips, points, p, held)
    from scipy.spatial import KDTree

    tree = KDTree(points)

    def search(ids: Ints, count: int) -> tuple[Floats, Ints]:
        n_threads = threads_for(1000 * len(ids) * count)
        distances, near = tree.query(
            points[ids], count, p=p, distance_upper_bound=bound, workers=n_threads
        )
        return distances.reshape(-1, count), near.reshape(-1, count)

    return search


def search_bytes(size: int, width: int) -> int:
    """An upper bound on what these functions allocate, beyond a few strips."""
    if _suits_a_tree(size, width):
        return 0
    matrix = 8 * size**2 if _holds_matrix(size, width) else 0
    return matrix + 16 * FEWEST_STRIP_ROWS * size + scratch_bytes(size, width, thread_count())


def _suits_a_tree(size: int, width: int) -> bool:
    return width <= 4 or 4 << width <= size


def _holds_matrix(size: int, width: int) -> bool:
    return size <= _MOST_HELD and not _suits_a_tree(size, width)


def _search_by_strips(
    points: Floats, p: float, held: Floats, ids: Ints, count: int
) -> tuple[Floats, Ints]:
    distances, near = np.full((len(ids), count), np.inf), np.zeros((len(ids), count), np.int64)
    if len(held):
        _select(held, ids, distances, near)
    else:
        space = Space(np.ones(points.shape[1]), p=p)
        step = max(FEWEST_STRIP_ROWS, STRIP_VALUES // len(points))
        for start in range(0, len(ids), step):
            part = slice(start, start + step)
            strip = read_only(pairwise_distances(points[ids[part]], points, space))
            _select(strip, np.arange(len(strip)), distances[part], near[part])
    order = np.argsort(distances, kind="stable")
    return np.take_along_axis(distances, order, 1), np.take_along_axis(near, order, 1)


def _select(matrix: Floats, rows: Ints, least: Floats, columns: Ints) -> None:
    """Keep the least values of each of `rows` and their columns, in no order."""

    def select_range(start: int, stop: int) -> None:
        _keep_least(matrix, rows[start:stop], least[start:stop], columns[start:stop])

    run_split(select_range, len(rows), 8 * matrix.shape[1])


@kernel
def _keep_least(matrix: Floats, rows: Ints, least: Floats, columns: Ints) -> None:
    """Each row of `least` is a heap with its greatest value on top, and starts as infinities."""
    for index in range(len(rows)):
        values, heap, own_columns = matrix[rows[index]], least[index], columns[index]
        top = heap[0]
        for column in range(len(values)):
            if values[column] < top:
                _replace_top(heap, own_columns, values[column], column)
                top = heap[0]


@inline
def _replace_top(heap: Floats, columns: Ints, value: float, column: int) -> None:
    index, child = 0, 1
    while child < len(heap):
        child += heap[min(child + 1, len(heap) - 1)] > heap[child]
        if heap[child] <= value:
            break
        heap[index], columns[index] = heap[child], columns[child]
        index, child = child, 2 * child + 1
    heap[index], columns[index] = value, column
