"""A clustering of the dense entries alone, with a filter that tells which rows are outliers."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from streamclust.arrays import Flags, Floats, Ints, Rows
from streamclust.core.clustering import Clustering, nearest_anchors, with_width
from streamclust.core.space import Space
from streamclust.kernels.distances import squared_distances_to


@dataclass(frozen=True, kw_only=True)
class FilteredClustering(Clustering):
    """A row is noise unless it is within reach of its nearest entry."""

    entry_points: Floats  # (m, d)
    squared_entry_reaches: Floats  # (m,) straight-line; negative for a sparse entry

    @classmethod
    def around(cls, inner: Clustering, points: Floats, squared_reaches: Floats) -> Self:
        labels = np.full(len(points), -1)
        labels[squared_reaches >= 0] = inner.entry_labels
        known: dict[str, Any] = vars(inner) | {"entry_labels": labels}
        return cls(**known, entry_points=points, squared_entry_reaches=squared_reaches)

    @property
    def is_dense(self) -> Flags:
        return self.squared_entry_reaches >= 0

    @property
    def inner(self) -> Clustering:
        known = {field.name: getattr(self, field.name) for field in fields(Clustering)}
        return replace(Clustering(**known), entry_labels=self.entry_labels[self.is_dense])

    def admits(self, points: Rows, space: Space) -> Flags:
        nearest = nearest_anchors(points, self.entry_points, Space(space.scale)).clip(0)
        squared = squared_distances_to(points, self.entry_points, nearest, space.scale)
        admitted: Flags = squared <= self.squared_entry_reaches[nearest]
        return admitted

    def label(self, points: Rows, space: Space) -> Ints:
        return np.where(self.admits(points, space), super().label(points, space), -1)

    def widened(self, width: int) -> Self:
        return replace(super().widened(width), entry_points=with_width(self.entry_points, width))
