"""Charts of what a method builds on the way: a dendrogram, or OPTICS's reachability plot."""

import numpy as np

from streamclust.arrays import Floats, Ints, read_only
from streamclust.core.filtered import FilteredClustering
from streamclust.explain.pictures.chart import INK, WIDTH, Axis, Boxes, Chart, Dots, Legend, Lines
from streamclust.messages.notation import number
from streamclust.methods.hierarchy.dendrogram import branches
from streamclust.model.state import State

_SIZE = (WIDTH, 320)
_FEWEST_BRANCHES, _MOST_BRANCHES, _MOST_NAMED = 48, 280, 24
_MIXED = -2  # the label of a branch that spans several clusters
_MOST_BARS = 5000


def dendrogram_chart(state: State, legend: Legend) -> Chart:
    """The top of the hierarchy. Each tip stands for a whole branch."""
    ids = state.identified.ids
    linkage = state.clustering.linkage
    assert linkage is not None
    leaf_labels, leaf_weights = _anchors(state)
    n_leaves = len(linkage) + 1
    n_tips = min(n_leaves, _MOST_BRANCHES, max(_FEWEST_BRANCHES, 2 * len(ids)))
    first_row = n_leaves - n_tips
    tops = branches(linkage, np.arange(len(linkage)) >= first_row)
    tips = _left_to_right(linkage, first_row)
    weights = np.bincount(tops, leaf_weights)[tips]

    positions = {tip: (float(x), 0.0) for x, tip in enumerate(tips)}
    labels = {tip: _shared(leaf_labels[tops == tip]) for tip in tips}
    paths, path_labels = [], []
    for row in range(first_row, len(linkage)):
        pair = linkage[row, :2].astype(int).tolist()
        height = linkage[row, 2]
        middle = (positions[pair[0]][0] + positions[pair[1]][0]) / 2
        positions[n_leaves + row] = (middle, height)
        labels[n_leaves + row] = _shared(np.array([labels[child] for child in pair]))
        for child in pair:
            paths.append(
                np.array([positions[child], (positions[child][0], height), (middle, height)])
            )
            path_labels.append(labels[child])

    palette = {label: legend.colours[label] for label in range(-1, len(ids))} | {_MIXED: INK}
    captions = {label: legend.caption(label) for label in range(-1, len(ids))}
    captions[_MIXED] = "Several segments"
    tip_labels = np.array([labels[tip] for tip in tips])
    dots = Dots(
        np.array([positions[tip] for tip in tips]),
        (np.sqrt(weights / weights.max()) * min(8, _SIZE[0] / n_tips / 2)).clip(1.2),
        [palette[label] for label in tip_labels],
        [
            f"{captions[label]}: {number(weight)}"
            for label, weight in zip(tip_labels, weights, strict=True)
        ],
    )
    named = np.unique(tip_labels[(tip_labels >= 0) & (len(ids) <= _MOST_NAMED)])
    ticks = [(float(np.median(np.flatnonzero(tip_labels == own))), str(ids[own])) for own in named]
    return Chart(
        "",
        Axis("segment" if ticks else "", -1, n_tips, ticks),
        Axis.over("height", 0, float(linkage[first_row:, 2].max(initial=0))),
        [Lines(paths, [palette[label] for label in path_labels]), dots],
        _SIZE,
        f"The last {n_tips - 1:,} of {len(linkage):,} merges. Each dot is a branch, sized by its "
        "weight and coloured by its segment.",
    )


def reachability_chart(state: State, legend: Legend) -> Chart:
    reachability, ordering = state.clustering.reachability, state.clustering.ordering
    assert reachability is not None
    assert ordering is not None
    labels, weights = (values[ordering] for values in _anchors(state))
    heights = reachability[ordering]
    edges = np.append(0, np.cumsum(weights))
    finite = np.isfinite(heights)
    top = 0.0
    if finite.any():  # a few far rows must not flatten the valleys
        most = np.quantile(heights[finite], 0.99, weights=weights[finite], method="inverted_cdf")
        top = float(min(heights[finite].max(), 2 * most))
    top = top or 1.0
    # Neighbouring bars are joined where there are too many, and the tallest speaks for them.
    starts = np.arange(0, len(heights), 1 + (len(heights) - 1) // _MOST_BARS)
    tallest = np.minimum(np.maximum.reduceat(heights, starts), top)
    corners = [edges[starts], 0 * tallest, np.append(edges[starts[1:]], edges[-1]), tallest]
    return Chart(
        "",
        Axis.over("rows, in the order of OPTICS", 0, float(edges[-1]), 0)._replace(is_ruled=False),
        Axis.over("reachability", 0, top, 0),
        [Boxes(np.column_stack(corners), [legend.colours[label] for label in labels[starts]])],
        _SIZE,
        "Each bar stands for some similar rows, and is lower where rows lie closer together. "
        "Valleys are segments, and grey rows are in none.",
    )


def _anchors(state: State) -> tuple[Ints, Floats]:
    """The cluster and the weight of each of the points that the method worked on."""
    clustering, summary = state.clustering, state.summary
    anchors, labels = clustering.anchors, clustering.anchor_labels
    assert anchors is not None
    assert labels is not None
    summary = (
        summary.take(clustering.is_dense) if isinstance(clustering, FilteredClustering) else summary
    )
    if len(anchors) == summary.size:
        return labels, summary.weights
    owners = state.space.nearest(read_only(summary.means), anchors)  # they were condensed
    return labels, np.bincount(owners, summary.weights, len(anchors)).astype(np.float64)


def _left_to_right(linkage: Floats, first_row: int) -> list[int]:
    """The nodes that the merges from `first_row` on start from, in an order without crossings."""
    n_leaves = len(linkage) + 1
    tips, waiting = [], [2 * n_leaves - 2]
    while waiting:
        node = waiting.pop()
        if (row := node - n_leaves) >= first_row:
            left, right = linkage[row, :2].astype(int).tolist()
            waiting += [right, left]
        else:
            tips.append(node)
    return tips


def _shared(labels: Ints) -> int:
    return int(labels[0]) if (labels == labels[0]).all() else _MIXED
