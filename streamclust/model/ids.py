"""Cluster ids that last: a cluster that goes on keeps its id, and no id is ever used twice.

An old cluster's members are the entries that its rule labels as its own and that lie within its
reach. It goes on as the new cluster that holds most of them. A group that has appeared
out of everyone's reach can therefore inherit from nobody.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints, read_only
from streamclust.core.clustering import Clustering, overlaps
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.kernels.distances import squared_distances_to
from streamclust.kernels.nearest import nearest_other

_REACH_IN_RADII = 2.5
_LEAST_REACH = 0.25  # of the distance to the nearest other centre, for clusters of copies
_LEAST_SHARE = 0.2  # of the old cluster, and of its successor, that the two must have in common


@dataclass(frozen=True)
class Identified:
    """A clustering whose clusters are listed by rising id."""

    clustering: Clustering
    ids: Ints  # (k,)
    next_id: int
    squared_reaches: Floats  # (k,) straight-line
    scale: Floats  # (d,) in which the reaches were measured
    names: Mapping[int, str] = field(default_factory=dict)  # by id; a cluster need have none

    def widened(self, space: Space) -> "Identified":
        """The same clusters, in a space that may have gained categories since."""
        if (width := len(space.scale)) == len(self.scale):
            return self
        scale = np.concatenate([self.scale, space.scale[len(self.scale) :]])
        return replace(self, clustering=self.clustering.widened(width), scale=scale)


class Changes(NamedTuple):
    kept: list[int]
    born: list[int]
    retired: list[int]

    @classmethod
    def between(cls, before: Identified | None, after: Identified) -> "Changes":
        old = set(before.ids.tolist() if before else [])
        new = set(after.ids.tolist())
        return cls(sorted(old & new), sorted(new - old), sorted(old - new))


def identify(
    clustering: Clustering, summary: Summary, space: Space, before: Identified | None = None
) -> Identified:
    """Give ids: from 0, or carried over from `before` with their names."""
    if before is None:
        ids, next_id = np.full(clustering.n_clusters, -1), 0
    else:
        ids, next_id = _inherit(clustering, summary, space, before), before.next_id
    born = np.flatnonzero(ids < 0)
    ids[born] = next_id + np.arange(len(born))
    clustering = clustering.reordered(np.argsort(ids))
    reaches = _squared_reaches(clustering, summary, space)
    names = {id_: name for id_, name in before.names.items() if id_ in ids} if before else {}
    return Identified(clustering, np.sort(ids), next_id + len(born), reaches, space.scale, names)


def _inherit(clustering: Clustering, summary: Summary, space: Space, before: Identified) -> Ints:
    """For each new cluster, the id of the old one that it continues, or -1."""
    old, points = before.clustering, read_only(summary.means)
    space = replace(space, scale=np.where(before.scale > 0, before.scale, space.scale))
    owners, successors = old.label(points, space), clustering.entry_labels
    squared = squared_distances_to(points, old.centers, owners.clip(0), space.scale)
    held = (squared <= before.squared_reaches[owners]) & (owners >= 0) & (successors >= 0)
    owners, successors, weights = owners[held], successors[held], summary.weights[held]

    owner, successor, common = overlaps(owners, successors, weights)
    share = common / np.bincount(owners, weights, old.n_clusters)[owner]
    familiar = (
        np.bincount(successors, weights, clustering.n_clusters)[successor]
        / clustering.weights[successor]
    )
    related = np.flatnonzero((share >= _LEAST_SHARE) & (familiar >= _LEAST_SHARE))

    ids = np.full(clustering.n_clusters, -1)
    taken: set[int] = set()
    # The pairs that keep most of the old rows under their id come first.
    kept_weights = share[related] * old.weights[owner[related]]
    for pair in related[np.argsort(-kept_weights, kind="stable")]:
        if ids[successor[pair]] < 0 and owner[pair] not in taken:
            ids[successor[pair]] = before.ids[owner[pair]]
            taken.add(owner[pair])
    return ids


def _squared_reaches(clustering: Clustering, summary: Summary, space: Space) -> Floats:
    centers, scale = clustering.centers, space.scale
    clustered = clustering.entry_labels >= 0
    labels = clustering.entry_labels.clip(0)
    squared = squared_distances_to(read_only(summary.means), centers, labels, scale)
    errors = summary.weights * squared + summary.squared_errors(scale)
    error_sums = np.bincount(labels[clustered], errors[clustered], len(centers))
    weights = np.bincount(labels[clustered], summary.weights[clustered], len(centers))
    squared_radii = error_sums / np.maximum(weights, 1e-300)

    _, squared_gaps = nearest_other(centers, scale)
    reaches: Floats = np.maximum(_REACH_IN_RADII**2 * squared_radii, _LEAST_REACH**2 * squared_gaps)
    return reaches
