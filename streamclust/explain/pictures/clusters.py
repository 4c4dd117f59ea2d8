"""Charts of the clusters themselves: the map, the profiles, and the scores over k."""

import numpy as np

from streamclust.arrays import Flags, Floats, Ints
from streamclust.engine.choice import Choice
from streamclust.explain.description import Description
from streamclust.explain.grids import SCORE_NAMES, largest
from streamclust.explain.leaders import ranked
from streamclust.explain.pictures.chart import (
    ACCENT,
    Axis,
    Boxes,
    Chart,
    Dots,
    Labels,
    Lines,
    Mark,
    blend,
    colours_of,
)
from streamclust.explain.pictures.plane import Plane
from streamclust.model.state import State
from streamclust.notation import column_of, number, share, shortened

_MAP_SIZE = (840, 560)
_MOST_DOTS, _MOST_LABELS = 10_000, 150
_MOST_ROWS, _MOST_COLUMNS = 25, 12  # of the profiles
_INKED = 0.22  # the share of the map that all dots would cover, side by side
_FRINGE, _FAR = 0.002, 3.0  # entries beyond this share of weight are cut off, this many spans out
_HIGH, _LOW = "#e8743b", "#4a90d9"


def cluster_colours(state: State, plane: Plane) -> list[str]:
    spans = np.ptp(plane.entries, axis=0)
    return colours_of(state.identified.ids, plane.centers / np.where(spans > 0, spans, 1))


def map_chart(state: State, plane: Plane, colours: list[str]) -> Chart:
    weights, labels, ids = (
        state.summary.weights,
        state.clustering.entry_labels,
        state.identified.ids,
    )
    in_view = _in_view(plane.entries, weights)
    drawn = np.flatnonzero(in_view)
    drawn = drawn[:: 1 + (len(drawn) - 1) // _MOST_DOTS]
    drawn = drawn[np.argsort(-weights[drawn], kind="stable")]  # small dots lie on top
    areas = _INKED * np.prod(_MAP_SIZE) * weights[drawn] / weights[drawn].sum()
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
    remark += " Grey is noise." * bool((labels < 0).any())
    remark += f" One in {in_view.sum() / len(drawn):.0f} is drawn." * bool(
        len(drawn) < in_view.sum()
    )
    if not in_view.all():
        remark += (
            f" Far entries lie outside the picture: {int((~in_view).sum()):,}, with "
            f"{share(weights[~in_view].sum() / weights.sum())} of the rows."
        )
    return Chart("", x, y, [dots, names], _MAP_SIZE, remark)


def _names(plane: Plane, labels: Ints, places: Floats, ids: Ints) -> Labels:
    """Each id stands on its cluster's dot nearest the centre, since a ring's centre is empty."""
    spans = np.ptp(places, axis=0)
    gaps = (places - plane.centers[labels]) / np.where(spans > 0, spans, 1)
    order, ranks = ranked(labels, np.hypot(*gaps.T))
    named = order[(ranks == 0) & (labels[order] >= 0) & (len(ids) <= _MOST_LABELS)]
    return Labels(
        places[named], list(map(str, ids[labels[named]])), 11 if len(ids) > 30 else 15, True
    )


def _in_view(places: Floats, weights: Floats) -> Flags:
    """All but the entries so far out that they would squeeze the rest into a corner."""
    ends = [_FRINGE, 1 - _FRINGE]
    low, high = np.quantile(places, ends, axis=0, weights=weights, method="inverted_cdf")
    room = np.where(high > low, _FAR * (high - low), np.inf)
    is_squeezed = np.ptp(places, axis=0) > room
    room = np.where(is_squeezed, (high - low) / 2, np.inf)
    inside: Flags = ((places >= low - room) & (places <= high + room)).all(axis=1)
    return inside


def profile_chart(described: Description) -> Chart:
    """A heat map of the clusters' means in the columns that separate them most."""
    shown = largest(described, _MOST_ROWS)
    shown = shown[described.weights[shown] > 0]
    most = described.most_separating[:_MOST_COLUMNS]
    texts = [column_of(described.means[shown, column], 3) for column in most]
    cell_width = 16 + 7 * max((len(text) for own in texts for text in own), default=0)
    longest = max(len(described.columns[column]) for column in most)
    cell_width = max(cell_width, 70, 8 + 7 * min(longest, 14))
    most = most[: max(1, _MAP_SIZE[0] // cell_width)]
    cell_width = min(140, _MAP_SIZE[0] // len(most))

    cells = [(x, y) for x in range(len(most)) for y in range(len(shown))]
    places = np.array(cells, float).reshape(-1, 2)
    contrasts = [described.contrasts[shown[y], most[x]] for x, y in cells]
    boxes = Boxes(
        np.tile(places, 2) + np.array([-0.49, -0.47, 0.49, 0.47]),
        [blend(_HIGH if gap > 0 else _LOW, min(1.0, abs(gap) / 2)) for gap in contrasts],
        [
            f"{described.columns[most[x]]} in cluster {described.ids[shown[y]]}: {texts[x][y]} "
            f"\u00b1 {number(described.spreads[shown[y], most[x]], 3)}"
            for x, y in cells
        ],
    )
    separations = Labels(
        np.column_stack([np.arange(len(most)), np.full(len(most), len(shown))]),
        [f"{described.separations[column]:.0%}" for column in most],
    )
    names = [shortened(described.columns[column], (cell_width - 4) // 7) for column in most]
    rows = [*(f"cluster {id_}" for id_ in described.ids[shown]), "separation"]
    remark = (
        "Each cluster's mean: orange above the overall mean, blue below. Separation is the share "
        "of a column's variance that lies between the clusters."
    )
    if len(most) < len(described.columns):
        remark += (
            f" These are the {len(most)} most separating of {len(described.columns):,} columns."
        )
    if len(shown) < len(described.ids):
        remark += f" These are the {len(shown)} largest of {len(described.ids):,} clusters."
    return Chart(
        "",
        Axis.of_names("", names)._replace(is_on_top=True),
        Axis.of_names("", rows, downward=True),
        [boxes, Labels(places, [texts[x][y] for x, y in cells]), separations],
        (cell_width * len(most), 24 * len(rows)),
        remark,
    )


def score_charts(choice: Choice) -> list[Chart]:
    counts = np.array([scores.k for scores in choice.scores])
    is_wide = counts.max() > 20 * counts.min()
    places = np.log(counts) if is_wide else counts.astype(float)
    x = Axis.over("k", places.min(), places.max())
    ticks = [(place, f"{place:.0f}") for place, _ in x.ticks if float(place).is_integer()]
    if is_wide:
        rounds = (first * 10**power for power in range(6) for first in (1, 3))
        ticks = [(np.log(k), f"{k:,}") for k in rounds if x.start <= np.log(k) <= x.stop]
    charts = []
    first = "silhouette" if choice.scores[0].bic is None else "bic"
    for name in (first, "calinski_harabasz", "davies_bouldin", "r_squared"):
        values = np.array([getattr(scores, name) for scores in choice.scores], float)
        if not (known := np.isfinite(values)).any():
            continue
        path, is_picked = np.column_stack([places, values])[known], counts[known] == choice.picked
        dots = Dots(
            path,
            np.where(is_picked, 5.5, 2.2),
            [_HIGH if picked else ACCENT for picked in is_picked],
            [f"k = {k}: {number(v)}" for k, v in zip(counts[known], values[known], strict=True)],
        )
        marks: list[Mark] = [Lines([path], [ACCENT]), dots]
        better = {"bic": "lower", "davies_bouldin": "lower"}.get(name, "higher")
        advice = "look for the bend" if name == "r_squared" else f"{better} is better"
        y = Axis.over("", path[:, 1].min(), path[:, 1].max(), 0.08)
        charts.append(
            Chart(f"{SCORE_NAMES[name]} ({advice})", x._replace(ticks=ticks), y, marks, (350, 170))
        )
    return charts
