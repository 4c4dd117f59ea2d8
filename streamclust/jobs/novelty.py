"""What is new: rows far from anything that a model has seen, grouped into a few events.

A row is far if no entry is near it. Near is the greatest of: three times the entry's radius, twice
the usual distance from a row to an entry, and the radius that the model's clusters have overall.
A row is also far if it differs in a column that has been constant, or has a new category.
Far rows go into a small tree.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamclust.arrays import Block, Floats, Ints, Rows, read_only
from streamclust.categories import Coded
from streamclust.engine.categories import widened
from streamclust.engine.identity import Identified
from streamclust.engine.scan import select
from streamclust.kernels.distances import squared_distances_to
from streamclust.kernels.nearest import nearest_centers
from streamclust.space import Space
from streamclust.summary import Summary
from streamclust.tree.cftree import CFTree
from streamclust.tree.condense import condense
from streamclust.tree.nodes import evenly
from streamclust.tree.settings import TreeSettings

_ENTRY_RADII, _SPACINGS = 3.0, 2.0
_TYPICAL_SHARE = 0.1  # of the mean cluster's weight: a lighter one is no measure of what is typical
_SPACED = 1024  # entries whose spacing is measured
_LANDMARKS = 96
_POINT_VALUES = 1 << 19  # coded rows become points a few at a time
_EVENT_ENTRIES, _MOST_EVENTS, _MOST_COLUMNS = 256, 5, 6


@dataclass(frozen=True)
class Difference:
    column: str
    value: float  # the event's mean
    typical: float  # the centre of the nearest cluster of some size


@dataclass(frozen=True)
class Event:
    weight: float
    example_row: int
    nearest_cluster: int
    columns: list[Difference]  # those that set it apart, most telling first


@dataclass(frozen=True)
class Novelty:
    rows_scored: int
    rows_far: int
    events: list[Event]  # heaviest first

    @property
    def share(self) -> float:
        return self.rows_far / max(1, self.rows_scored)


@dataclass
class Sightings:
    """What a lookout has seen."""

    far: CFTree
    rows_scored: int = 0
    rows_far: int = 0


class Lookout:
    """Scores rows against a model as it was before them."""

    def __init__(self, summary: Summary, space: Space, clusters: Identified) -> None:
        clusters = widened(clusters, space)
        self._summary, self._space, self._clusters = summary, space, clusters
        scale, centers = space.scale, clusters.clustering.centers
        points, errors = read_only(summary.means), summary.squared_errors(scale)
        gaps = squared_distances_to(points, centers, nearest_centers(points, centers, scale), scale)
        some = evenly(min(summary.size, _SPACED), summary.size)
        sample = read_only(points[some])
        others = nearest_centers(sample, summary.means, scale, barred=some).clip(0)
        spacings = squared_distances_to(sample, summary.means, others, scale)
        within = errors.sum() / summary.weights.sum()
        overall = within + np.average(gaps, weights=summary.weights)
        usual = within + np.average(spacings, weights=summary.weights[some])
        self._squared_floor = max(overall, _SPACINGS**2 * usual)
        self._squared_nearness = np.maximum(
            _ENTRY_RADII**2 * errors / summary.weights, self._squared_floor
        )
        self._landmarks = condense(summary, _LANDMARKS, scale).exemplars.copy()
        unvarying = ~summary.squared_deviations.any(axis=0) & (np.ptp(summary.means, axis=0) == 0)
        is_telling = scale == 0
        if space.categories is not None:
            is_telling[len(space.categories.numbers) :] = True
        self._constant = np.flatnonzero(unvarying & is_telling)
        stretch = np.where(scale > 0, scale, 1.0)
        settings = TreeSettings(summary.width, _EVENT_ENTRIES, stretch=tuple(stretch))
        self.seen = Sightings(CFTree(settings))

    def see(self, block: Block) -> None:
        if (categories := self._space.categories) is None:
            self._see(block)
            return
        assert isinstance(block, Coded)
        placed = categories.placed(block.rows, block.legend)
        step = max(1, _POINT_VALUES // categories.width)
        for start in range(0, len(placed), step):
            part = slice(start, start + step)
            points = categories.spread_out(placed[part], categories.width)
            self._see(Block(points, block.weights[part], block.numbers[part]))

    def _see(self, block: Block) -> None:
        changed = (block.rows[:, self._constant] != self._summary.means[0, self._constant]).any(
            axis=1
        )
        # Most rows are near one of a few rows that were seen, which spares them the full search.
        far = self._nearest(block.rows, self._landmarks)[1] > self._squared_floor
        entry, squared = self._nearest(select(block, far).rows, self._summary.means)
        far[far] = squared > self._squared_nearness[entry]
        found = select(block, far | changed)
        self.seen.far.add(found)
        self.seen.rows_scored += len(block.rows)
        self.seen.rows_far += len(found.rows)

    def report(self, scale: Floats, names: Sequence[str]) -> Novelty:
        """`scale` is that of all rows, old and new, by which columns compare most fairly."""
        if (categories := self._space.categories) is not None:  # values new to it are "other"
            scale, names = scale[: categories.width], categories.names
        far = self.seen.far.flushed().entries
        if far.size == 0:
            return Novelty(self.seen.rows_scored, 0, [])
        events = far.merged(self._group(far, scale), scale)
        events = events.take(np.argsort(-events.weights, kind="stable")[:_MOST_EVENTS])
        centers, weights = self._clusters.clustering.centers, self._clusters.clustering.weights
        heavy = np.flatnonzero(weights >= _TYPICAL_SHARE * weights.mean())
        nearest = heavy[nearest_centers(read_only(events.means), centers[heavy], scale)]
        values, typical = map(self._space.in_own_units, (events.means, centers[nearest]))
        gaps = np.abs(values - typical) * (1.0 if self._space.is_spherical else scale)
        described = []
        for place, own in enumerate(gaps):
            telling = [
                c
                for c in np.argsort(-own, kind="stable")[:_MOST_COLUMNS]
                if own[c] >= own.max() / 3
            ]
            columns = [
                Difference(names[c], float(values[place, c]), float(typical[place, c]))
                for c in telling
            ]
            cluster = int(self._clusters.ids[nearest[place]])
            described.append(
                Event(
                    float(events.weights[place]), int(events.row_numbers[place]), cluster, columns
                )
            )
        return Novelty(self.seen.rows_scored, self.seen.rows_far, described)

    def _group(self, far: Summary, scale: Floats) -> Ints:
        """The heaviest entry left leads an event, with those far nearer to it than to the model."""
        points, centers = read_only(far.means), self._clusters.clustering.centers
        strangeness = squared_distances_to(
            points, centers, nearest_centers(points, centers, scale), scale
        )
        labels = np.full(far.size, -1)
        for leader in np.argsort(-far.weights, kind="stable"):
            if labels[leader] < 0:
                squared = squared_distances_to(points, far.means, np.full(far.size, leader), scale)
                near = squared <= max(strangeness[leader] / 4, self._squared_floor)
                labels[near & (labels < 0)] = labels.max() + 1
        return labels

    def _nearest(self, rows: Rows, among: Floats) -> tuple[Ints, Floats]:
        found = nearest_centers(rows, among, self._space.scale).clip(0)
        return found, squared_distances_to(rows, among, found, self._space.scale)
