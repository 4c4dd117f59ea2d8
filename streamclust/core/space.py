"""The space in which rows are compared: a metric, and a scale for each column.

For cosine and haversine, rows become points on the unit sphere before anything else sees them.
Both distances rise with the straight line between such points, so the Euclidean tree and search
serve them unchanged. For the other metrics a point is the row itself. Under the matching
metric, categories become indicators, and the distance is half the squared one between such points.
"""

from dataclasses import dataclass

import numpy as np

from streamclust.arrays import Floats, Ints, Rows, as_rows
from streamclust.core.categories import Categories
from streamclust.core.transforms import Feature, circle_dimensions, in_own_units
from streamclust.errors import InputError
from streamclust.kernels.distances import squared_distances_to
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.minkowski import minkowski_distances_to, nearest_by_minkowski
from streamclust.kernels.nearest import nearest_centers
from streamclust.kernels.threads import run_split
from streamclust.kernels.vectors import CHUNK, chunk_of, fma, load, store, total
from streamclust.messages.message import Message
from streamclust.options import Options

EARTH_RADIUS_KM = 6371.0088  # the mean radius
SPHERICAL_METRICS = ("cosine", "haversine")


@dataclass(frozen=True)
class Space:
    scale: Floats  # (d,) each column's differences are multiplied by it
    metric: str = "euclidean"
    p: float = 2.0  # the Minkowski power: 1 for manhattan, 2 for euclidean and on the sphere
    categories: Categories | None = None  # for the matching metric
    features: tuple[Feature, ...] = ()  # of the numbers, if any has a transform

    @property
    def is_spherical(self) -> bool:
        return self.metric in SPHERICAL_METRICS

    def nearest(self, points: Rows, centers: Floats) -> Ints:
        """The nearest centre of each point; -1 for one at no finite distance from any."""
        if self.p == 2:
            return nearest_centers(points, centers, self.scale)
        return nearest_by_minkowski(points, centers, self.scale, self.p)

    def distances_to(self, points: Rows, centers: Floats, which: Ints) -> Floats:
        """The distance from each point to `centers[which[i]]`."""
        if self.p == 2:
            return self.from_squared(squared_distances_to(points, centers, which, self.scale))
        return minkowski_distances_to(points, centers, which, self.scale, self.p)

    def from_squared(self, squared: Floats) -> Floats:
        """Turn squared straight-line distances into the metric's own, where p is 2."""
        if self.metric in ("cosine", "matching"):
            return squared / 2
        if self.metric == "haversine":
            return 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(np.sqrt(squared) / 2, 1))
        return np.sqrt(squared)

    def projected(self, means: Floats) -> Floats:
        """Means as centres: on the sphere, they are moved out to its surface."""
        if self.categories is not None:
            return self.categories.prototypes(means)
        if not self.is_spherical:
            return means
        centers = _unit_length(as_rows(means))
        centers[np.isnan(centers[:, 0])] = np.eye(1, means.shape[1])  # any direction is as good
        return centers

    def in_own_units(self, points: Floats) -> Floats:
        """Points as users know them: without transforms, and for haversine as two angles."""
        if self.metric != "haversine":
            return in_own_units(points, self.features)
        x, y, z = points.T
        angles: Floats = np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
        return np.degrees(angles)

    @property
    def own_columns(self) -> Ints:
        """For each dimension, its column in `in_own_units`, except under haversine."""
        is_further = np.zeros(len(self.scale), bool)
        is_further[circle_dimensions(self.features)[1::2]] = True
        return np.cumsum(~is_further, dtype=np.int64) - 1


def space_for(
    options: Options,
    scale: Floats,
    categories: Categories | None = None,
    features: tuple[Feature, ...] = (),
) -> Space:
    power = 1.0 if options.metric == "manhattan" else options.p or 2.0
    return Space(scale, options.metric, power, categories, features)


def point_width(metric: str, n_columns: int) -> int:
    return 3 if metric == "haversine" else n_columns


def to_points(metric: str, rows: Rows, first_row: int = 0) -> Rows:
    """Rows as points. For cosine, a row of zeros has no direction and becomes NaN."""
    if metric == "cosine":
        return as_rows(_unit_length(rows))
    if metric != "haversine":
        return rows
    outside = np.isfinite(rows) & (np.abs(rows) > [90, 360])
    if outside.any():
        row, column = np.argwhere(outside)[0]
        kind = ("latitude", "longitude")[column]
        raise InputError(
            Message(
                "Row {row} has the {what} {value:g}. "
                "The haversine metric takes latitude first and longitude second, in degrees.",
                row=first_row + row,
                what=kind,
                value=rows[row, column],
            )
        )
    with np.errstate(invalid="ignore"):  # an infinity becomes NaN, and both are missing values
        latitude, longitude = np.radians(rows, dtype=np.float64).T
        across = np.cos(latitude)
        return as_rows(
            np.column_stack(
                [across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)]
            )
        )


def _unit_length(rows: Rows) -> Floats:
    points = np.empty(rows.shape)

    def normalise(start: int, stop: int) -> None:
        _normalise(rows[start:stop], points[start:stop])

    run_split(normalise, len(rows), 16 * rows.shape[1])
    return points


@kernel
def _normalise(rows: Rows, points: Floats) -> None:
    for row in range(len(rows)):
        # The square of a tiny row underflows, so such a row is enlarged first.
        boost = 1.0 if _squared_length(rows[row], 1.0) > 1e-280 else 2.0**600
        factor = 1 / np.sqrt(_squared_length(rows[row], boost))
        for column in range(0, rows.shape[1], CHUNK):
            store(points[row], column, load(rows[row], column) * boost * factor)


@inline
def _squared_length(row: Rows, boost: float) -> float:
    sums = chunk_of(0.0)
    for column in range(0, len(row), CHUNK):
        values = load(row, column) * boost
        sums = fma(values, values, sums)
    squared: float = total(sums)
    return squared
