"""What a method returns: a cluster for each entry, and the rule that labels a new row."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from streamclust.arrays import Floats, Ints, Rows, read_only
from streamclust.core.space import Space
from streamclust.kernels.filtering import nearest_of_many
from streamclust.kernels.gaussians import Gaussians, to_probabilities
from streamclust.messages.message import Message


class Measures(NamedTuple):
    """What is known of some labelled points."""

    distances: Floats  # to their own cluster's centre; for noise, to the nearest one
    costs: Floats  # their terms in `Clustering.cost`, before weights; zero for noise
    probabilities: Floats | None = None  # of their own cluster, under a mixture


@dataclass(frozen=True, kw_only=True)
class Clustering:
    """k clusters, numbered from 0, none of them empty. Points are those of a `Space`.

    The model file stores every field by its name.
    """

    entry_labels: Ints  # (m,) -1 for noise
    centers: Floats  # (k, d)
    weights: Floats  # (k,)
    # The weighted sum over rows of (distance to the row's centre) ** cost_power, without noise.
    # For a mixture it is the negative log-likelihood, in the data's own units.
    cost: float
    cost_power: int
    cost_is_estimate: bool  # it comes from the summary, not from a pass over the rows
    medoid_rows: Ints | None = None  # (k,) row numbers, where the centres are real rows
    # A row joins the cluster of its nearest anchor. Without anchor labels, the centres serve.
    anchors: Floats | None = None  # (a, d)
    anchor_labels: Ints | None = None  # (a,)
    # A row is noise if it is not within this distance of its nearest anchor.
    anchor_reaches: Floats | None = None  # (a,)
    linkage: Floats | None = None  # (a - 1, 4) a SciPy linkage matrix over the anchors
    # OPTICS's plot is `reachability[ordering]`. Its anchors are the entries that it was given.
    reachability: Floats | None = None  # (a,) infinite for the first in order
    ordering: Ints | None = None  # (a,)
    # In a mixture, a row joins its likeliest component. The centres are their means.
    whiteners: Floats | None = None  # as in `Gaussians`
    log_peaks: Floats | None = None
    covariance: str | None = None  # the components' shape
    variance_floors: Floats | None = None  # (d,) added to every component's variances
    bic: float | None = None  # the Bayesian information criterion; lower is better
    warnings: tuple[Message, ...] = ()  # a model file keeps their text

    @property
    def n_clusters(self) -> int:
        return len(self.centers)

    @property
    def mixture(self) -> Gaussians | None:
        if self.whiteners is None or self.log_peaks is None:
            return None
        return Gaussians(self.centers, self.whiteners, self.log_peaks)

    def label(self, points: Rows, space: Space) -> Ints:
        """Each point's cluster; -1 for noise, and for a point that is not finite."""
        if (mixture := self.mixture) is not None:
            labels = mixture.likeliest(points)
            if len(overflowed := np.flatnonzero(labels < 0)):
                labels[overflowed] = space.nearest(read_only(points[overflowed]), self.centers)
            return labels
        if self.anchors is None or self.anchor_labels is None:
            return space.nearest(points, self.centers)
        nearest = nearest_anchors(points, self.anchors, space)
        labels = np.append(self.anchor_labels, -1)[nearest]
        if self.anchor_reaches is not None:
            distances = space.distances_to(points, self.anchors, nearest.clip(0))
            labels[~(distances <= self.anchor_reaches[nearest])] = -1
        return labels

    def measure(self, points: Rows, labels: Ints, space: Space) -> Measures:
        noise = np.flatnonzero(labels < 0)
        if len(noise):
            labels = labels.copy()
            labels[noise] = space.nearest(read_only(points[noise]), self.centers).clip(0)
        distances = space.distances_to(points, self.centers, labels)
        if (mixture := self.mixture) is None:
            costs, probabilities = distances**self.cost_power, None
        else:
            costs, probabilities = np.empty(len(points)), np.empty(len(points))
            for part in mixture.strips(len(points), self.n_clusters):
                scores = mixture.scores(points[part])
                costs[part] = -to_probabilities(scores)
                probabilities[part] = scores[labels[part], np.arange(scores.shape[1])]
        costs[noise] = 0
        return Measures(distances, costs, probabilities)

    def probabilities(self, points: Rows, space: Space) -> Floats:
        """(n, k) how likely it is that each point comes from each component of a mixture."""
        mixture, probabilities = self.mixture, np.empty((len(points), self.n_clusters))
        assert mixture is not None
        for part in mixture.strips(len(points), self.n_clusters):
            scores = mixture.scores(points[part])
            to_probabilities(scores)
            probabilities[part] = scores.T
        return probabilities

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
            whiteners=None if self.whiteners is None else self.whiteners[order],
            log_peaks=None if self.log_peaks is None else self.log_peaks[order],
        )

    def widened(self, width: int) -> Self:
        """The same clusters, in a space that has gained indicators of new categories."""
        anchors = None if self.anchors is None else with_width(self.anchors, width)
        return replace(self, centers=with_width(self.centers, width), anchors=anchors)


def with_width(points: Floats, width: int) -> Floats:
    """The points with zeros in their further dimensions."""
    return np.pad(points, ((0, 0), (0, width - points.shape[1])))


def nearest_anchors(points: Rows, anchors: Floats, space: Space) -> Ints:
    if space.p == 2:
        return nearest_of_many(points, anchors, space.scale)
    return space.nearest(points, anchors)


def overlaps(first: Ints, second: Ints, weights: Floats) -> tuple[Ints, Ints, Floats]:
    """The pairs of labels that two labellings without noise give, and the weight of each pair."""
    n_second = second.max(initial=0) + 1
    pairs, pair_of = np.unique(first * n_second + second, return_inverse=True)
    common = np.bincount(pair_of, weights, len(pairs)).astype(np.float64)
    return pairs // n_second, pairs % n_second, common
