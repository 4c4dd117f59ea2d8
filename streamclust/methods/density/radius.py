"""Clusters at a given radius, and whether the summary is fine enough to tell them.

An entry hides the gaps among its rows. So links are also tried a little shorter and a little
longer than `eps`: if the clusters stay the same, what is hidden does not matter.
"""

import math

import numpy as np

from streamclust.arrays import Flags, Floats, Ints
from streamclust.errors import OptionError
from streamclust.methods.density.bubbles import (
    Bubbles,
    as_distances,
    as_length,
    bytes_for_bubbles,
)
from streamclust.methods.hierarchy.dendrogram import Merges
from streamclust.methods.hierarchy.spanning_tree import Reach, span_points
from streamclust.options import Options
from streamclust.options.engine import MOST_ENTRIES
from streamclust.space import Space
from streamclust.summary import Summary

_MOST_ROWS = 0.98  # the share of the rows whose entries' radius is judged
# As shares of eps: a radius that is always accepted, one that is if the clusters do not hinge on
# it, and the one that a larger budget aims at.
_FINE, _COARSE, _AIM = 1 / 4, 3 / 4, 1 / 5.5
_STEADY = 0.95  # of the pairs of rows that share a cluster: those that do so on both trials
_BASE_BYTES = 350 * 10**6  # for the interpreter and for reading
_TILE = 2048  # points whose tree is found in one piece


def dense_groups(
    bubbles: Bubbles, cores: Floats, summary: Summary, space: Space, options: Options
) -> tuple[Ints, Ints, tuple[str, ...]]:
    """The core entries, a label for each, and warnings. `cores` are the core distances."""
    assert options.eps is not None
    eps, radius = as_length(options.eps, space), _wide_radius(bubbles)
    if radius > _COARSE * eps:
        raise _too_coarse(radius, summary, space, options)
    dense = np.flatnonzero(cores <= eps)
    if len(dense) == 0:
        if radius > _FINE * eps:
            raise _too_coarse(radius, summary, space, options)
        raise OptionError(
            f"Found no cluster: no row has --min-samples rows within --eps {options.eps:g}. Raise "
            "--eps, which is measured after scaling, lower --min-samples, or use --method hdbscan."
        )
    own = bubbles.take(dense)
    edges = _short_edges(own, eps * (1 + 1e-9) + 2 * radius)
    labels = _components(edges, edges.heights <= eps, len(dense))
    if radius > 0:
        # Rows may lie that much nearer, or else no nearer than their entries' means do.
        nearer = np.hypot(*own.radii[edges.pairs].T)
        farther = np.maximum(nearer, own.pads[edges.pairs].sum(axis=1))
        fewest, most = (
            _paired(_components(edges, edges.heights + error <= eps, len(dense)), own.weights)
            for error in (farther, -nearer)
        )
        if fewest < _STEADY * most:
            if radius > _FINE * eps:
                raise _too_coarse(radius, summary, space, options)
            warning = (
                "Some clusters only just join or part at this --eps, by less than the summary can "
                "tell. Try a little more and less --eps, or fit again with more --max-entries."
            )
            return dense, labels, (warning,)
    return dense, labels, ()


def _wide_radius(bubbles: Bubbles) -> float:
    """A radius that the entries of nearly all rows keep within."""
    return float(
        np.quantile(bubbles.radii, _MOST_ROWS, weights=bubbles.weights, method="inverted_cdf")
    )


def _short_edges(bubbles: Bubbles, longest: float) -> Merges:
    """Edges among which are all those of the spanning tree up to the length `longest`.

    The points are cut into tiles that overlap by that length, as long as this saves time.
    """
    waiting, pairs, heights = [np.arange(len(bubbles.points))], [], []
    while waiting:
        tile = bubbles.take(ids := waiting.pop())
        if len(ids) > _TILE:
            values = tile.points[:, np.ptp(np.quantile(tile.points, [0.1, 0.9], 0), 0).argmax()]
            middle = np.median(values)
            seam = (values + tile.pads)[values < middle].max(initial=middle) + longest
            halves = [ids[values - tile.pads <= seam], ids[values >= middle]]
            if sum(len(half) ** 2 for half in halves) < 0.85 * len(ids) ** 2:
                waiting += halves
                continue
        reach = Reach(tile.pads, np.zeros(len(ids)), None, False)
        edges = span_points(tile.points, bubbles.p == 2, reach)
        pairs.append(ids[edges.pairs])
        heights.append(edges.heights)
    return Merges(np.concatenate(pairs), np.concatenate(heights))


def _components(edges: Merges, kept: Flags, size: int) -> Ints:
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(kept.sum()), tuple(edges.pairs[kept].T)), (size, size))
    labels: Ints = csgraph.connected_components(graph, directed=False)[1].astype(np.int64)
    return labels


def _paired(labels: Ints, weights: Floats) -> float:
    """The share of all pairs of rows that lie in one cluster."""
    return float((np.bincount(labels, weights / weights.sum()) ** 2).sum())


def _too_coarse(radius: float, summary: Summary, space: Space, options: Options) -> OptionError:
    assert options.eps is not None
    cause = (
        f"The summary is too coarse for --eps {options.eps:g}: its {summary.size:,} entries have "
        f"radii of up to {as_distances(np.array([radius]), space)[0]:.2g}."
    )
    budget = _budget_for(radius / (_AIM * as_length(options.eps, space)), summary, space)
    if budget > MOST_ENTRIES:
        return OptionError(f"{cause} No budget would do. Raise --eps, or use --method hdbscan.")
    # The summary may have been condensed for lack of memory, so the budget alone would not do.
    tree = budget * (140 * summary.width + 800)  # with a block of rows, and the copies of an ingest
    memory = _BASE_BYTES + tree + bytes_for_bubbles(budget, summary.width)
    flags = f"--max-entries {budget}"
    if memory > options.memory:
        flags += f" --memory {math.ceil(memory / 1e7) * 10}MB"
    if options.threshold is not None:
        flags += " and no --threshold"
    return OptionError(f"{cause} Fit again with {flags}, raise --eps, or use --method hdbscan.")


def _budget_for(shrinkage: float, summary: Summary, space: Space) -> int:
    """The budget that divides the radii by `shrinkage`, even if the rows fill all dimensions."""
    varied = np.count_nonzero(summary.squared_deviations.any(axis=0) * space.scale)
    # Some entry's exemplar is among the last rows. The total weight counts rows only if unweighted.
    last_row = int(summary.row_numbers.max()) + 1
    n_rows = max(1.1 * last_row, min(summary.weights.sum(), 2 * last_row))
    # A tree may have filled its budget now, and yet be a fifth short of it next time.
    growth = min((varied - space.is_spherical) * math.log(shrinkage), 50)
    budget = min(n_rows, summary.size * math.exp(growth) / 0.8)
    unit = 10 ** max(0, int(math.log10(budget)) - 1)
    return int(math.ceil(budget / unit) * unit)
