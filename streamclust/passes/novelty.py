"""What is new: rows far from anything that a model has seen, grouped into a few events.

A row is far if no entry is near it. Near is the greatest of: three times the entry's radius, twice
the usual distance from a row to an entry, and the radius that the model's clusters have overall.
A row is also far if it differs in a column that has been constant, or has a new category.
Far rows go into a small tree.
"""

from dataclasses import dataclass

import numpy as np

from streamclust.arrays import Block, Flags, Floats, Ints, read_only, select
from streamclust.core.passes import Aggregation, ShardContext
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.encoding.batches import EncodedBatch
from streamclust.kernels.distances import squared_distances_to
from streamclust.kernels.nearest import nearest_and_squared, nearest_centers
from streamclust.passes.label import Labeller
from streamclust.passes.learn import Learn
from streamclust.tree.condense import condense
from streamclust.tree.nodes import evenly
from streamclust.tree.screening.tree import ScreenedTree
from streamclust.tree.settings import TreeSettings

_ENTRY_RADII, _SPACINGS = 3.0, 2.0
_TYPICAL_SHARE = 0.1  # of the mean cluster's weight: a lighter one is no measure of what is typical
_SPACED = 1024  # entries whose spacing is measured
_FEWEST_LANDMARKS, _LANDMARKS_PER_CLUSTER = 96, 1.5
_EVENT_ENTRIES = 256  # the budget of the tree of far rows
_MOST_EVENTS, _MOST_COLUMNS = 5, 6
_LEAST_GAP_SHARE = 1 / 3  # of an event's widest gap, which a column's must reach to be named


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
    columns: list[Difference]  # those that set it apart, the most first


@dataclass(frozen=True)
class Novelty:
    rows_scored: int
    rows_far: int
    events: list[Event]  # heaviest first

    @property
    def share(self) -> float:
        return self.rows_far / max(1, self.rows_scored)


@dataclass
class _Found:
    far: ScreenedTree  # of the far rows
    rows_scored: int = 0
    rows_far: int = 0


class FindNovel(Aggregation[EncodedBatch, _Found]):
    """Scores rows against a model as it was before them. It shares the scan that learns them."""

    def __init__(self, summary: Summary, labeller: Labeller) -> None:
        self._means = summary.means
        self._encoder, self._space, self._ids = labeller.encoder, labeller.space, labeller.ids
        space, scale = labeller.space, labeller.space.scale
        clustering = labeller.clustering.widened(len(scale))
        self._centers, self._weights = clustering.centers, clustering.weights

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

        weights = tuple(np.where(scale > 0, scale, 1.0))
        self._learn = Learn(
            ScreenedTree(TreeSettings(summary.width, _EVENT_ENTRIES, column_weights=weights))
        )

    def start(self, shard: ShardContext | None = None) -> _Found:
        return _Found(self._learn.start(shard))

    def update(self, state: _Found, batch: EncodedBatch) -> _Found:
        for block in self._encoder.expanded(batch):
            far = select(block, self._is_far(block))
            state.far.add(far)
            state.rows_scored += len(block.rows)
            state.rows_far += len(far.rows)
        return state

    def merge(self, first: _Found, later: _Found, n_rows: int) -> _Found:
        far = self._learn.merge(first.far.flushed(), later.far.flushed(), n_rows)
        return _Found(far, first.rows_scored + later.rows_scored, first.rows_far + later.rows_far)

    def report(self, found: _Found, scale: Floats) -> Novelty:
        """`scale` is that of all rows, old and new, by which columns compare most fairly."""
        scale = scale[: self._means.shape[1]]  # categories that are new to the model are "other"
        far = found.far.flushed().entries
        if far.size == 0:
            return Novelty(found.rows_scored, 0, [])
        groups = far.merged(self._group(far, scale), scale)
        heaviest = groups.take(np.argsort(-groups.weights, kind="stable")[:_MOST_EVENTS])
        return Novelty(found.rows_scored, found.rows_far, self._described(heaviest, scale))

    def _is_far(self, block: Block) -> Flags:
        means, scale = self._means, self._space.scale
        far: Flags = (
            nearest_and_squared(block.rows, self._landmarks, scale)[1] > self._squared_floor
        )
        entry, squared = nearest_and_squared(select(block, far).rows, means, scale)
        far[far] = squared > self._squared_nearness[entry]
        far |= (block.rows[:, self._constant] != means[0, self._constant]).any(axis=1)
        return far

    def _group(self, far: Summary, scale: Floats) -> Ints:
        """The heaviest one left starts an event, with those far nearer to it than to a centre."""
        points = read_only(far.means)
        _, to_centers = nearest_and_squared(points, self._centers, scale)
        labels = np.full(far.size, -1)
        for seed in np.argsort(-far.weights, kind="stable"):
            if labels[seed] < 0:
                squared = squared_distances_to(points, far.means, np.full(far.size, seed), scale)
                near = squared <= max(to_centers[seed] / 4, self._squared_floor)
                labels[near & (labels < 0)] = labels.max() + 1
        return labels

    def _described(self, groups: Summary, scale: Floats) -> list[Event]:
        centers, weights, names = self._centers, self._weights, self._encoder.own_dimensions
        heavy = np.flatnonzero(weights >= _TYPICAL_SHARE * weights.mean())
        nearest = heavy[nearest_centers(read_only(groups.means), centers[heavy], scale)]
        values = self._space.in_own_units(groups.means)
        typical = self._space.in_own_units(centers[nearest])
        gaps = np.abs(values - typical)
        if not self._space.is_spherical:
            firsts = np.flatnonzero(np.diff(self._space.own_columns, prepend=-1))
            gaps = np.maximum.reduceat(np.abs(groups.means - centers[nearest]) * scale, firsts, 1)
        return [
            Event(
                weight=float(groups.weights[event]),
                example_row=int(groups.row_numbers[event]),
                nearest_cluster=int(self._ids[nearest[event]]),
                columns=[
                    Difference(names[at], float(values[event, at]), float(typical[event, at]))
                    for at in _distinguishing_columns(gaps[event])
                ],
            )
            for event in range(groups.size)
        ]


def _squared_spacing(summary: Summary, scale: Floats) -> float:
    """The mean squared distance from an entry to the next."""
    some = evenly(min(summary.size, _SPACED), summary.size)
    sample = read_only(summary.means[some])
    _, squared = nearest_and_squared(sample, summary.means, scale, barred=some)
    return float(np.average(squared, weights=summary.weights[some]))


def _constant_columns(summary: Summary, space: Space) -> Ints:
    """Those in which any other value is novel: numbers without a scale, and categories."""
    is_fixed = space.scale == 0
    if space.categories is not None:
        is_fixed[len(space.categories.numbers) :] = True
    return np.flatnonzero(summary.is_constant & is_fixed)


def _distinguishing_columns(gaps: Floats) -> Ints:
    widest = np.argsort(-gaps, kind="stable")[:_MOST_COLUMNS]
    chosen: Ints = widest[gaps[widest] >= _LEAST_GAP_SHARE * gaps.max()]
    return chosen
