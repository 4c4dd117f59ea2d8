"""The map: each entry as a dot in its cluster's colour."""

import numpy as np

from streamclust.arrays import Flags, Floats, Ints
from streamclust.explain.pictures.chart import WIDTH, Axis, Chart, Dots, Labels, colours_of
from streamclust.explain.pictures.plane import Plane
from streamclust.explain.top_rows import ranked
from streamclust.messages.notation import number, share
from streamclust.model.state import State

_SIZE = (WIDTH, 560)
_MOST_DOTS, _MOST_LABELS = 10_000, 150
_INKED = 0.22  # the share of the map that all dots would cover, side by side
_FRINGE, _FAR = 0.002, 3.0  # entries beyond this share of weight are cut off, this many spans out


def cluster_colours(state: State, plane: Plane) -> list[str]:
    return colours_of(state.identified.ids, plane.centers / _spans(plane.entries))


def map_chart(state: State, plane: Plane, colours: list[str]) -> Chart:
    weights = state.summary.weights
    labels = state.clustering.entry_labels
    ids = state.identified.ids
    in_view = _in_view(plane.entries, weights)
    drawn = np.flatnonzero(in_view)
    drawn = drawn[:: 1 + (len(drawn) - 1) // _MOST_DOTS]
    drawn = drawn[np.argsort(-weights[drawn], kind="stable")]  # small dots lie on top
    areas = _INKED * np.prod(_SIZE) * weights[drawn] / weights[drawn].sum()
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
    lows, highs = plane.entries[in_view].min(axis=0), plane.entries[in_view].max(axis=0)
    x, y = map(Axis.over, plane.labels, lows.tolist(), highs.tolist())
    names = _names(plane, labels[drawn], dots.places, ids)

    remark = "Each dot is an entry of the summary, sized by its weight and coloured by its cluster."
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


def _names(plane: Plane, labels: Ints, places: Floats, ids: Ints) -> Labels:
    """Each id stands on its cluster's dot nearest the centre, since a ring's centre is empty."""
    gaps = (places - plane.centers[labels]) / _spans(places)
    order, ranks = ranked(labels, np.hypot(*gaps.T))
    named = order[(ranks == 0) & (labels[order] >= 0) & (len(ids) <= _MOST_LABELS)]
    texts = list(map(str, ids[labels[named]]))
    return Labels(places[named], texts, size=11 if len(ids) > 30 else 15, has_halo=True)


def _spans(places: Floats) -> Floats:
    """The picture's extent along each axis, and never 0."""
    spans: Floats = np.ptp(places, axis=0)
    return np.where(spans > 0, spans, 1)


def _in_view(places: Floats, weights: Floats) -> Flags:
    """All but the entries so far out that they would squeeze the rest into a corner."""
    ends = [_FRINGE, 1 - _FRINGE]
    low, high = np.quantile(places, ends, axis=0, weights=weights, method="inverted_cdf")
    room = np.where(high > low, _FAR * (high - low), np.inf)
    is_squeezed = np.ptp(places, axis=0) > room
    room = np.where(is_squeezed, (high - low) / 2, np.inf)
    inside: Flags = ((places >= low - room) & (places <= high + room)).all(axis=1)
    return inside
