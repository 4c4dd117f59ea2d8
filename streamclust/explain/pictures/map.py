"""The map: each entry as a dot in its cluster's colour.

Where clusters overlap, colours alone do not tell them apart. So each also has a label and an
outline, and a small map on which it stands alone.
"""

import textwrap
from collections.abc import Iterator

import numpy as np

from streamclust.arrays import Flags, Floats, Ints, read_only
from streamclust.explain.pictures.chart import (
    INK,
    LETTER,
    WIDTH,
    Axis,
    Chart,
    Dots,
    Labels,
    Legend,
    Lines,
    Mark,
    colours_of,
)
from streamclust.explain.pictures.outlines import core_of
from streamclust.explain.pictures.placing import placed
from streamclust.explain.pictures.plane import Coordinate, Plane
from streamclust.kernels.groups import group_by, pool
from streamclust.messages.notation import share, shortened
from streamclust.model.state import State

_SIZE, _SMALL_SIZE, _TINY_SIZE = (WIDTH, 600), (280, 200), (140, 100)
_MOST_DOTS, _MOST_LABELS = 6000, 60
_MOST_OUTLINED = 12  # clusters; more outlines, or more names, would hide the dots
_MARGIN, _NAME_MARGIN = 0.04, 0.11  # of an axis. Names need room above and below the dots.
_CORE = 0.5  # the share of a cluster's weight within its outline
_LONGEST_VALUE = 16  # letters beside the vertical axis
_LONGEST_NAME = 54  # letters in a label
_AVOIDED_DOTS = 5000  # at most so many count when a name looks for an empty place
_COVERAGE = 0.22  # the share of the map that all dots would cover, side by side
_TAIL, _FAR = 0.002, 3.0  # entries beyond this share of weight are cut off, this many spans out


def cluster_colours(state: State, plane: Plane) -> list[str]:
    spans = np.ptp(plane.entries, axis=0)
    middles = _middles(state, plane.entries) / np.where(spans > 0, spans, 1)
    return colours_of(state.identified.ids, middles)


class Map:
    def __init__(self, state: State, plane: Plane, legend: Legend) -> None:
        self._plane, self._legend = plane, legend
        weights = state.summary.weights
        in_view = _in_view(plane.entries, weights)
        self._share_outside = weights[~in_view].sum() / weights.sum()
        self._is_outlined = state.clustering.n_clusters <= _MOST_OUTLINED
        has_names = self._is_outlined and any(legend.names[:-1])
        self._x = _axis(plane.x, in_view, WIDTH // LETTER // max(1, len(plane.x.values)), _MARGIN)
        self._y = _axis(plane.y, in_view, _LONGEST_VALUE, _NAME_MARGIN if has_names else _MARGIN)
        self._corner = np.array([self._x.start, self._y.start])
        self._spans = np.array([self._x.stop, self._y.stop]) - self._corner
        self._positions, self._weights = plane.entries[in_view], weights[in_view]
        self._points = ((self._positions - self._corner) / self._spans).clip(0, 1)
        self._labels = state.clustering.entry_labels[in_view]
        sizes = np.bincount(self._labels + 1, self._weights)[1:]
        self._largest = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        members = {own: self._labels == own for own in self._largest[:_MOST_LABELS].tolist()}
        self._cores = {
            own: core_of(self._points[rows], self._weights[rows], _CORE)
            for own, rows in members.items()
        }

    def chart(self) -> Chart:
        marks: list[Mark] = [self._dots()]
        if self._is_outlined:
            cores = [(path, own) for own in self._cores for path in self._outlines(own)]
            colours = [self._legend.colours[own] for _, own in cores]
            marks += _haloed([path for path, _ in cores], colours, 2.2)
        return Chart("", self._x, self._y, [*marks, *self._names()], _SIZE, self._remark())

    def everyone(self) -> Chart:
        """The background of the small maps: a dot wherever there are rows."""
        return self._small(np.ones(len(self._labels), bool), "#dcdfe3", 4.0, 1.0)

    def alone(self, cluster: int) -> Chart:
        """A small map of one cluster."""
        is_own = self._labels == cluster
        chart = self._small(is_own, self._legend.colours[cluster], 2.0, 0.8)
        paths = self._outlines(cluster)
        return chart._replace(marks=[*chart.marks, *_haloed(paths, [INK] * len(paths), 1.2)])

    def _small(self, chosen: Flags, colour: str, radius: float, opacity: float) -> Chart:
        size = _SMALL_SIZE if self._is_outlined else _TINY_SIZE
        cell = 1.25 * radius / np.array(size)  # of the dots within one, one is enough
        points = self._points[chosen]
        firsts = np.unique((points / cell).round(), axis=0, return_index=True)[1]
        count = len(firsts)
        dots = Dots(
            self._positions[chosen][firsts], np.full(count, radius), [colour] * count, (), opacity
        )
        return Chart("", self._x, self._y, [dots], size)

    def _dots(self) -> Dots:
        # In a random order, since the entries of one cluster come together in the summary.
        drawn = np.random.default_rng(0).permutation(len(self._weights))[:_MOST_DOTS]
        drawn = drawn[np.argsort(-self._weights[drawn], kind="stable")]  # small dots lie on top
        weights, labels = self._weights[drawn], self._labels[drawn]
        areas = _COVERAGE * np.prod(_SIZE) * weights / weights.sum()
        # Few entries would otherwise each be a blot.
        radii = np.sqrt(areas / np.pi) * min(1.0, (len(drawn) / 4096) ** 0.35)
        colours = [self._legend.colours[label] for label in labels]
        tips = list(map(self._legend.caption, labels)) if self._is_outlined else []
        return Dots(self._positions[drawn], radii.clip(1.5, 24), colours, tips, opacity=0.5)

    def _outlines(self, cluster: int) -> list[Floats]:
        paths = self._cores[cluster].outlines if cluster in self._cores else []
        return [self._corner + path * self._spans for path in paths]

    def _names(self) -> Iterator[Mark]:
        """Labels, and a line from each that had to move away to where it belongs."""
        legend, named = self._legend, list(self._cores)
        if not named:
            return
        ids = [legend.ids[own] for own in named]
        names = [_lines(legend.names[own]) if self._is_outlined else [] for own in named]
        letters = np.array([max(map(len, name), default=0) for name in names])
        # A few labels keep so far apart that all their keys have room on a phone.
        least = (72, 56) if self._is_outlined else (LETTER * max(map(len, ids)) + 14, 24)
        sizes = np.maximum(
            np.outer(letters > 0, [40, 0]) + np.outer(letters, [LETTER + 1, 0]), least
        )
        anchors = np.array([self._cores[own].peak for own in named]) * _SIZE
        # A name would hide much, so it makes way for the dots. A bare id stays among its own.
        every = 1 + len(self._points) // _AVOIDED_DOTS
        dots = [self._points[self._labels == own][::every] * _SIZE for own in named if any(names)]
        middles = placed(anchors, sizes, _SIZE, dots)
        shown = np.flatnonzero(np.isfinite(middles[:, 0]))
        ends = self._corner + np.stack([anchors, middles], axis=1) / _SIZE * self._spans
        moved = [at for at in shown if np.hypot(*(middles - anchors)[at]) > 12]
        yield Lines([ends[at] for at in moved], [INK] * len(moved), 1)
        yield Dots(ends[moved, 0], np.full(len(moved), 2.5), [INK] * len(moved))
        yield Labels(
            ends[shown, 1],
            [ids[at] for at in shown],
            [legend.colours[named[at]] for at in shown],
            [names[at] for at in shown],
        )

    def _remark(self) -> str:
        remark = "Each dot stands for some similar rows, and a larger dot for more."
        if self._is_outlined:
            remark += " A line surrounds the densest half of each segment."
        elif len(self._largest) > _MOST_LABELS:
            remark += " Only the largest segments are numbered."
        if self._plane.is_blended:
            remark += (
                " Each axis blends several columns, so segments that overlap here may still "
                "differ in other ways. Far-out rows are drawn closer than they are."
            )
        if self._plane.x.values or self._plane.y.values:
            remark += " Along categories, dots are spread at random so that all can be seen."
        if (self._labels < 0).any():
            remark += " Grey rows are in no segment."
        if len(self._labels) > _MOST_DOTS:
            remark += f" A random {_MOST_DOTS / len(self._labels):.0%} of the dots are drawn."
        if self._share_outside:
            remark += f" Far outside the picture lie {share(self._share_outside)} of the rows."
        return remark


def _lines(name: str) -> list[str]:
    """A long name takes two lines of about the same length."""
    name = shortened(name, _LONGEST_NAME)
    return textwrap.wrap(name, max(20, len(name) // 2 + 6), break_long_words=" " not in name)


def _haloed(paths: list[Floats], colours: list[str], width: float) -> list[Lines]:
    """White beneath each line sets it off from the dots."""
    return [Lines(paths, ["#ffffff"] * len(paths), 2 * width), Lines(paths, colours, width)]


def _middles(state: State, positions: Floats) -> Floats:
    """(k, 2) each cluster's mean position. A centre made of modes may lie at its edge."""
    labels: Ints = state.clustering.entry_labels
    groups = group_by(labels + 1, state.clustering.n_clusters + 1)
    return pool(state.summary.weights, read_only(positions), groups)[1][1:]


def _axis(coordinate: Coordinate, in_view: Flags, letters: int, margin: float) -> Axis:
    """`letters` is the room for each value of a categorical column."""
    if coordinate.values:
        return Axis.of_names(coordinate.label, [shortened(v, letters) for v in coordinate.values])
    low, high = (float(end(coordinate.entries[in_view])) for end in (np.min, np.max))
    if coordinate.units is None:  # its numbers would tell a reader nothing
        return Axis.over(coordinate.label, low, high, margin)._replace(ticks=())
    return coordinate.units.axis(coordinate.label, low, high, margin)


def _in_view(positions: Floats, weights: Floats) -> Flags:
    """All but the entries so far out that they would squeeze the rest into a corner."""
    ends = [_TAIL, 1 - _TAIL]
    low, high = np.quantile(positions, ends, axis=0, weights=weights, method="inverted_cdf")
    room = np.where(high > low, _FAR * (high - low), np.inf)
    is_squeezed = np.ptp(positions, axis=0) > room
    room = np.where(is_squeezed, (high - low) / 2, np.inf)
    inside: Flags = ((positions >= low - room) & (positions <= high + room)).all(axis=1)
    return inside
