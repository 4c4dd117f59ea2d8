"""What a method returns: a cluster for each entry, and the rule that labels a new row."""

from dataclasses import dataclass, replace

import numpy as np

from streamclust.arrays import Floats, Ints, Rows
from streamclust.space import Space


@dataclass(frozen=True, kw_only=True)
class Clustering:
    """k clusters, numbered from 0, none of them empty. Points are those of a `Space`.

    Each field is an array, None, or a JSON value; the model file stores them all by name.
    """

    entry_labels: Ints  # (m,)
    centers: Floats  # (k, d)
    weights: Floats  # (k,)
    cost: float  # the weighted sum over rows of (distance to the row's centre) ** cost_power
    cost_power: int
    cost_is_estimate: bool  # it comes from the summary, not from a pass over the rows
    medoid_rows: Ints | None = None  # (k,) row numbers, where the centres are real rows
    # A row joins the cluster of its nearest anchor. Without anchors, the centres serve.
    anchors: Floats | None = None  # (a, d)
    anchor_labels: Ints | None = None  # (a,)
    linkage: Floats | None = None  # (a - 1, 4) a SciPy linkage matrix over the anchors
    warnings: tuple[str, ...] = ()

    @property
    def n_clusters(self) -> int:
        return len(self.centers)

    def label(self, points: Rows, space: Space) -> Ints:
        """Each point's cluster; -1 for a point that is not finite."""
        if self.anchors is None or self.anchor_labels is None:
            return space.nearest(points, self.centers)
        labels: Ints = np.append(self.anchor_labels, -1)[space.nearest(points, self.anchors)]
        return labels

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
