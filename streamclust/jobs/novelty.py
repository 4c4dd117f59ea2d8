"""What is new: rows far from anything that a model has seen, grouped into a few events.

A row is far if no entry is near it. Near is the greatest of: three times the entry's radius, twice
the usual distance from a row to an entry, and the radius that the model's clusters have overall.
A row is also far if it differs in a column that has been constant, or has a new category.
Far rows go into a small tree.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamclust.arrays import Block, Floats, Ints, read_only, select
from streamclust.core.categories import Coded
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.engine.categories import widened
from streamclust.kernels.distances import squared_distances_to
from streamclust.kernels.nearest import nearest_and_squared, nearest_centers
from streamclust.model.ids import Identified
from streamclust.tree.cftree import CFTree
from streamclust.tree.condense import condense
from streamclust.tree.nodes import evenly
from streamclust.tree.settings import TreeSettings

_ENTRY_RADII, _SPACINGS = 3.0, 2.0
_TYPICAL_SHARE = 0.1  # of the mean cluster's weight: a lighter one is no measure of what is typical
_SPACED = 1024  # entries whose spacing is measured
_FEWEST_LANDMARKS, _LANDMARKS_PER_CLUSTER = 96, 1.5
_POINT_VALUES = 1 << 19  # coded rows become points a few at a time
_EVENT_ENTRIES = 256  # the budget of the tree of far rows
_MOST_EVENTS, _MOST_COLUMNS = 5, 6
_TELLING_SHARE = 1 / 3  # of an event's widest gap, which a column's must reach to be named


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
        self._summary = summary
        self._space = space
        self._clusters = widened(clusters, space)
        clustering, scale = self._clusters.clustering, space.scale

        squared_radii = summary.squared_errors(scale) / summary.weights
        within = np.average(squared_radii, weights=summary.weights)
        _, to_centers = nearest_and_squared(read_only(summary.means), clustering.centers, scale)
        overall = within + np.average(to_centers, weights=summary.weights)
        usual = within + _squared_spacing(summary, scale)
        self._squared_floor = max(overall, _SPACINGS**2 * usual)
        self._squared_nearness = np.maximum(_ENTRY_RADII**2 * squared_radii, self._squared_floor)

        # Most rows are near one of a few rows that were seen, which spares them the full search.
        n_landmarks = max(_FEWEST_LANDMARKS, int(_LANDMARKS_PER_CLUSTER * clustering.n_clusters))
        self._landmarks = condense(summary, n_landmarks, scale).exemplars.copy()
        self._constant = _constant_columns(summary, space)

        stretch = np.where(scale > 0, scale, 1.0)
        settings = TreeSettings(summary.width, _EVENT_ENTRIES, column_weights=tuple(stretch))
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

    def report(self, scale: Floats, names: Sequence[str]) -> Novelty:
        """`scale` is that of all rows, old and new, by which columns compare most fairly."""
        if (categories := self._space.categories) is not None:  # values new to it are "other"
            scale, names = scale[: categories.width], categories.names
        far = self.seen.far.flushed().entries
        if far.size == 0:
            return Novelty(self.seen.rows_scored, 0, [])
        groups = far.merged(self._group(far, scale), scale)
        heaviest = groups.take(np.argsort(-groups.weights, kind="stable")[:_MOST_EVENTS])
        events = self._described(heaviest, scale, names)
        return Novelty(self.seen.rows_scored, self.seen.rows_far, events)

    def _see(self, block: Block) -> None:
        means, scale = self._summary.means, self._space.scale
        far = nearest_and_squared(block.rows, self._landmarks, scale)[1] > self._squared_floor
        entry, squared = nearest_and_squared(select(block, far).rows, means, scale)
        far[far] = squared > self._squared_nearness[entry]
        far |= (block.rows[:, self._constant] != means[0, self._constant]).any(axis=1)
        found = select(block, far)
        self.seen.far.add(found)
        self.seen.rows_scored += len(block.rows)
        self.seen.rows_far += len(found.rows)

    def _group(self, far: Summary, scale: Floats) -> Ints:
        """The heaviest entry left leads an event, with those far nearer to it than to the model."""
        points = read_only(far.means)
        _, to_centers = nearest_and_squared(points, self._clusters.clustering.centers, scale)
        labels = np.full(far.size, -1)
        for leader in np.argsort(-far.weights, kind="stable"):
            if labels[leader] < 0:
                squared = squared_distances_to(points, far.means, np.full(far.size, leader), scale)
                near = squared <= max(to_centers[leader] / 4, self._squared_floor)
                labels[near & (labels < 0)] = labels.max() + 1
        return labels

    def _described(self, groups: Summary, scale: Floats, names: Sequence[str]) -> list[Event]:
        centers, weights = self._clusters.clustering.centers, self._clusters.clustering.weights
        heavy = np.flatnonzero(weights >= _TYPICAL_SHARE * weights.mean())
        nearest = heavy[nearest_centers(read_only(groups.means), centers[heavy], scale)]
        values = self._space.in_own_units(groups.means)
        typical = self._space.in_own_units(centers[nearest])
        gaps = np.abs(values - typical) * (1.0 if self._space.is_spherical else scale)
        return [
            Event(
                weight=float(groups.weights[place]),
                example_row=int(groups.row_numbers[place]),
                nearest_cluster=int(self._clusters.ids[nearest[place]]),
                columns=[
                    Difference(names[at], float(values[place, at]), float(typical[place, at]))
                    for at in _telling_columns(gaps[place])
                ],
            )
            for place in range(groups.size)
        ]


def _squared_spacing(summary: Summary, scale: Floats) -> float:
    """The mean squared distance from an entry to the next."""
    some = evenly(min(summary.size, _SPACED), summary.size)
    sample = read_only(summary.means[some])
    _, squared = nearest_and_squared(sample, summary.means, scale, barred=some)
    return float(np.average(squared, weights=summary.weights[some]))


def _constant_columns(summary: Summary, space: Space) -> Ints:
    """Those in which any other value is news: numbers without a scale, and categories."""
    is_telling = space.scale == 0
    if space.categories is not None:
        is_telling[len(space.categories.numbers) :] = True
    return np.flatnonzero(summary.is_constant & is_telling)


def _telling_columns(gaps: Floats) -> Ints:
    widest = np.argsort(-gaps, kind="stable")[:_MOST_COLUMNS]
    telling: Ints = widest[gaps[widest] >= _TELLING_SHARE * gaps.max()]
    return telling
