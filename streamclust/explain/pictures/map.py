"""The map: each entry as a dot in its cluster's colour."""

import numpy as np

from streamclust.arrays import Flags, Floats, Ints, read_only
from streamclust.explain.pictures.chart import LETTER, WIDTH, Axis, Chart, Dots, Labels, colours_of
from streamclust.explain.pictures.plane import Coordinate, Plane
from streamclust.explain.top_rows import ranked
from streamclust.kernels.groups import group_by, pool
from streamclust.messages.notation import number, share, shortened
from streamclust.model.state import State

_SIZE = (WIDTH, 560)
_MOST_DOTS, _MOST_LABELS = 10_000, 150
_LONGEST_VALUE = 20  # letters beside the vertical axis
_COVERAGE = 0.22  # the share of the map that all dots would cover, side by side
_TAIL, _FAR = 0.002, 3.0  # entries beyond this share of weight are cut off, this many spans out


def cluster_colours(state: State, plane: Plane) -> list[str]:
    return colours_of(state.identified.ids, _middles(state, plane) / _spans(plane.entries))


def map_chart(state: State, plane: Plane, colours: list[str]) -> Chart:
    weights = state.summary.weights
    labels = state.clustering.entry_labels
    ids = state.identified.ids
    in_view = _in_view(plane.entries, weights)
    drawn = np.flatnonzero(in_view)
    drawn = drawn[:: 1 + (len(drawn) - 1) // _MOST_DOTS]
    drawn = drawn[np.argsort(-weights[drawn], kind="stable")]  # small dots lie on top
    areas = _COVERAGE * np.prod(_SIZE) * weights[drawn] / weights[drawn].sum()
    # Few entries would otherwise each be a blot.
    radii = np.sqrt(areas / np.pi) * min(1.0, (len(drawn) / 4096) ** 0.35)
    dots = Dots(
        plane.entries[drawn],
        radii.clip(1.2, 24),
        [colours[label] for label in labels[drawn]],
        [
            f"{'noise' if label < 0 else f'cluster {ids[label]}'}: {number(weight)}"
            for label, weight in zip(labels[drawn], weights[drawn], strict=True)
        ],
        opacity=0.6,
    )
    x = _axis(plane.x, in_view, WIDTH // LETTER // max(1, len(plane.x.values)))
    y = _axis(plane.y, in_view, _LONGEST_VALUE)
    names = _names(_middles(state, plane), labels[drawn], dots.positions, ids)

    remark = "Each dot is an entry of the summary, sized by its weight and coloured by its cluster."
    if plane.x.values or plane.y.values:
        remark += " On an axis of categories, it lies at random near its commonest value."
    if (labels < 0).any():
        remark += " Grey is noise."
    if len(drawn) < in_view.sum():
        remark += f" One in {in_view.sum() / len(drawn):.0f} is drawn."
    if not in_view.all():
        remark += (
            f" Far entries lie outside the picture: {int((~in_view).sum()):,}, with "
            f"{share(weights[~in_view].sum() / weights.sum())} of the rows."
        )
    return Chart("", x, y, [dots, names], _SIZE, remark)


def _middles(state: State, plane: Plane) -> Floats:
    """(k, 2) each cluster's mean position. A centre made of modes may lie at its edge."""
    groups = group_by(state.clustering.entry_labels + 1, state.clustering.n_clusters + 1)
    return pool(state.summary.weights, read_only(plane.entries), groups)[1][1:]


def _axis(coordinate: Coordinate, in_view: Flags, letters: int) -> Axis:
    """`letters` is the room for each value of a categorical column."""
    if coordinate.values:
        return Axis.of_names(coordinate.label, [shortened(v, letters) for v in coordinate.values])
    positions = coordinate.entries[in_view]
    return Axis.over(coordinate.label, float(positions.min()), float(positions.max()))


def _names(middles: Floats, labels: Ints, positions: Floats, ids: Ints) -> Labels:
    """Each id stands on its cluster's dot nearest the middle, since a ring's middle is empty."""
    gaps = (positions - middles[labels]) / _spans(positions)
    order, ranks = ranked(labels, np.hypot(*gaps.T))
    named = order[(ranks == 0) & (labels[order] >= 0) & (len(ids) <= _MOST_LABELS)]
    texts = list(map(str, ids[labels[named]]))
    return Labels(positions[named], texts, size=11 if len(ids) > 30 else 15, has_halo=True)


def _spans(positions: Floats) -> Floats:
    """The picture's extent along each axis, and never 0."""
    spans: Floats = np.ptp(positions, axis=0)
    return np.where(spans > 0, spans, 1)


def _in_view(positions: Floats, weights: Floats) -> Flags:
    """All but the entries so far out that they would squeeze the rest into a corner."""
    ends = [_TAIL, 1 - _TAIL]
    low, high = np.quantile(positions, ends, axis=0, weights=weights, method="inverted_cdf")
    room = np.where(high > low, _FAR * (high - low), np.inf)
    is_squeezed = np.ptp(positions, axis=0) > room
    room = np.where(is_squeezed, (high - low) / 2, np.inf)
    inside: Flags = ((positions >= low - room) & (positions <= high + room)).all(axis=1)
    return inside
