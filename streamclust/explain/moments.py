"""Each cluster's weight, mean and variance in the data's own units, from entries or from rows."""

import numpy as np

from streamclust.arrays import Floats, Ints, Rows, as_rows
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.core.transforms import Feature
from streamclust.explain.contrasts import Contrasts, contrasts_of
from streamclust.kernels.jit import kernel
from streamclust.kernels.vectors import CHUNK, fma, load, store


class Moments:
    """Sums are taken about the clusters' centres, so that a far origin costs no precision."""

    def __init__(self, centers: Floats, space: Space) -> None:
        self._space = space
        self._origins = np.array(space.in_own_units(centers))
        self._circles = {
            at: own for at, (*_, own) in enumerate(space.features) if own and own.period
        }
        self._transformed = Moments(centers, Space(space.scale)) if space.features else None
        self.weights = np.zeros(len(centers))
        self._sums, self._square_sums = np.zeros((2, *self._origins.shape))

    def add_rows(self, points: Rows, weights: Floats, labels: Ints) -> Rows:
        """Those with the label -1 are ignored. It returns their `own_rows`."""
        if self._transformed:
            self._transformed.add_rows(points, weights, labels)
        return self._add_points(points, weights, labels)

    def _add_points(self, points: Rows, weights: Floats, labels: Ints) -> Rows:
        rows = own_rows(points, labels, self._origins, self._space)
        sums = (self.weights, self._sums, self._square_sums)
        _add(rows, np.array(weights), labels, self._origins, *sums)
        return rows

    def add_entries(self, summary: Summary, labels: Ints) -> None:
        if self._transformed:
            self._transformed.add_entries(summary, labels)
        self._add_points(summary.means, summary.weights, labels)
        deviations = summary.squared_deviations
        if self._space.metric == "haversine":  # an entry is taken to be round
            northward = np.degrees(1) ** 2 * deviations.sum(axis=1) / 2
            squared_cosines = np.maximum((summary.means[:, :2] ** 2).sum(axis=1), 1e-4)
            deviations = np.column_stack([northward, northward / squared_cosines])
        elif features := self._space.features:
            numbers = (_own_deviations(summary, feature) for feature in features)
            deviations = np.column_stack([*numbers, deviations[:, features[-1].dimensions.stop :]])
        np.add.at(self._square_sums, labels[labels >= 0], deviations[labels >= 0])

    def merge(self, other: "Moments") -> None:
        """Take in sums that were taken about the same centres."""
        if self._transformed and other._transformed:
            self._transformed.merge(other._transformed)
        self.weights += other.weights
        self._sums += other._sums
        self._square_sums += other._square_sums

    def result(self) -> tuple[Floats, Floats]:
        """The means and the variances, (k, d) each. They are NaN for a cluster without rows."""
        weights = np.where(self.weights > 0, self.weights, np.nan)[:, None]
        shifts = self._sums / weights
        means = self._origins + shifts
        if self._space.metric == "haversine":
            means[:, 1] = wrapped(means[:, 1])
        for column, transform in self._circles.items():
            means[:, column] = transform.wrapped(means[:, column])
        return means, np.maximum(self._square_sums / weights - shifts**2, 0)

    def contrasts(self, weights: Floats) -> Contrasts:
        """For clusters of these weights."""
        if self._transformed:
            return contrasts_of(weights, *self._transformed.result(), self._space.own_columns)
        return contrasts_of(weights, *self.result(), np.arange(self._origins.shape[1]))


def own_rows(points: Rows, labels: Ints, origins: Floats, space: Space) -> Rows:
    """In the data's own units, with each circle cut opposite the cluster's origin."""
    if space.metric == "haversine" or space.features:
        points = space.in_own_units(np.asarray(points, np.float64))
        for column, period in periods_of(space).items():  # a cluster may span midnight
            own = origins[labels, column]
            points[:, column] = own + wrapped(points[:, column] - own, period)
    return as_rows(points)


def periods_of(space: Space) -> dict[int, int]:
    """Of the columns of `Space.in_own_units` that are circles."""
    if space.metric == "haversine":
        return {1: 360}
    return {at: own.period for at, (*_, own) in enumerate(space.features) if own and own.period}


def wrapped(values: Floats, period: float = 360) -> Floats:
    """The same places on a circle, within half a turn of zero."""
    return values - period * np.round(values / period)


def _own_deviations(summary: Summary, feature: Feature) -> Floats:
    """Each entry's squared deviations in the user's unit, as if the transform were linear there."""
    deviations: Floats = summary.squared_deviations[:, feature.dimensions].sum(axis=1)
    if (transform := feature.transform) is None:
        return deviations
    if transform.period:
        return deviations * (transform.period / (2 * np.pi)) ** 2
    means, spreads = summary.means[:, feature.dimensions], np.sqrt(deviations / summary.weights)
    low, high = (transform.inverse(means + sign * spreads[:, None]) for sign in (-1, 1))
    return summary.weights * ((high - low) / 2) ** 2


@kernel
def _add(
    rows: Rows,
    weights: Floats,
    labels: Ints,
    origins: Floats,
    totals: Floats,
    sums: Floats,
    square_sums: Floats,
) -> None:
    for row in range(len(rows)):
        own, weight = labels[row], weights[row]
        if own >= 0:
            totals[own] += weight
            for column in range(0, rows.shape[1], CHUNK):
                gap = load(rows[row], column) - load(origins[own], column)
                store(sums[own], column, fma(gap, weight, load(sums[own], column)))
                squares = fma(gap * weight, gap, load(square_sums[own], column))
                store(square_sums[own], column, squares)
