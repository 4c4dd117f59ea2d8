"""What a method returns: a cluster for each entry, and the rule that labels a new row."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints, Rows, read_only
from streamclust.kernels.distances import squared_distances_to
from streamclust.space import Space


class Measures(NamedTuple):
    """What is known of some labelled points."""

    distances: Floats  # to their own cluster's centre; for noise, to the nearest one
    costs: Floats  # their terms in `Clustering.cost`, before weights; zero for noise
    probabilities: Floats | None = None  # of their own cluster, under a mixture


@dataclass(frozen=True, kw_only=True)
class Clustering:
    """k clusters, numbered from 0, none of them empty. Points are those of a `Space`.

    Each field is an array, None, or a JSON value; the model file stores them all by name.
    """

    entry_labels: Ints  # (m,) -1 for noise
    centers: Floats  # (k, d)
    weights: Floats  # (k,)
    cost: float  # the weighted sum over rows of (distance to the row's centre) ** cost_power
    cost_power: int
    cost_is_estimate: bool  # it comes from the summary, not from a pass over the rows
    medoid_rows: Ints | None = None  # (k,) row numbers, where the centres are real rows
    # A row joins the cluster of its nearest anchor. Without anchor labels, the centres serve.
    anchors: Floats | None = None  # (a, d)
    anchor_labels: Ints | None = None  # (a,)
    # A row is noise if it is not within this straight-line distance of its nearest anchor.
    squared_anchor_reaches: Floats | None = None  # (a,)
    linkage: Floats | None = None  # (a - 1, 4) a SciPy linkage matrix over the anchors
    warnings: tuple[str, ...] = ()

    @property
    def n_clusters(self) -> int:
        return len(self.centers)

    def label(self, points: Rows, space: Space) -> Ints:
        """Each point's cluster; -1 for noise, and for a point that is not finite."""
        if self.anchors is None:
            return space.nearest(points, self.centers)
        nearest = space.nearest(points, self.anchors)
        if self.anchor_labels is None:
            labels = space.nearest(points, self.centers)
        else:
            labels = np.append(self.anchor_labels, -1)[nearest]
        if self.squared_anchor_reaches is not None:
            squared = squared_distances_to(points, self.anchors, nearest.clip(0), space.scale)
            labels[~(squared <= self.squared_anchor_reaches[nearest])] = -1
        return labels

    def measure(self, points: Rows, labels: Ints, space: Space) -> Measures:
        noise = np.flatnonzero(labels < 0)
        if len(noise):
            labels = labels.copy()
            labels[noise] = space.nearest(read_only(points[noise]), self.centers).clip(0)
        distances = space.distances_to(points, self.centers, labels)
        costs = distances**self.cost_power
        costs[noise] = 0
        return Measures(distances, costs)

    def reordered(self, order: Ints) -> "Clustering":
        """The same clusters, where the new cluster i is the old `order[i]`."""
        new_labels = np.append(np.argsort(order), -1)
        return replace(
            self,
            entry_labels=new_labels[self.entry_labels],
            centers=self.centers[order],
            weights=self.weights[order],
            medoid_rows=None if self.medoid_rows is None else self.medoid_rows[order],
            anchor_labels=None if self.anchor_labels is None else new_labels[self.anchor_labels],
        )
