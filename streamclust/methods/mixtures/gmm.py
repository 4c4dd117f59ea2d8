"""A Gaussian mixture, by EM on the weighted entries. docs/mixtures.md says what is estimated.

A step costs m k d^2 with full covariance, and m k d otherwise.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Block, Floats, Ints
from streamclust.core.clustering import Clustering
from streamclust.core.passes import Aggregation, ShardContext
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.kernels.gaussians import Gaussians, to_probabilities
from streamclust.kernels.threads import limiting_blas
from streamclust.messages.message import Message
from streamclust.methods.centroids import kmeans
from streamclust.methods.method import Method, Scan, until_converged
from streamclust.methods.mixtures.components import TURN_VALUES, Components, Family
from streamclust.methods.mixtures.em import Entries, Mixture, distinct_rows, without_blends
from streamclust.methods.mixtures.starts import best_start, most_components, skips_search
from streamclust.options import Options

_FINE = 1e-5  # the least gain per row and step
_LEAST_GAIN = 0.5  # of all rows together: a step that gains less only follows their noise
# Rows that an entry counts for in the BIC. With more, the penalty would sink below the error of the
# estimated covariances.
_MOST_EVIDENCE = 64


@limiting_blas()
def cluster(summary: Summary, space: Space, options: Options) -> Clustering:
    best = best_start(summary, space, options)
    best = best.run(max(_FINE, _LEAST_GAIN / best.entries.n_rows))
    return _describe(without_blends(best), summary)


def bytes_needed(n_entries: int, width: int, options: Options) -> int:
    searches = not skips_search(n_entries, width, options)
    count = most_components(width, options) if searches else options.most_clusters
    shape = width * (width if options.covariance == "full" else 1)
    own = n_entries * (7 * count + (21 if searches else 9) * width + 16) + 4 * count**2
    own += 10 * count * (shape + width) + 16 * min(count * shape, max(shape, TURN_VALUES))
    return 8 * own + kmeans.bytes_needed(n_entries, width, replace(options, n_clusters=count))


@limiting_blas()
def em_step(clustering: Clustering, summary: Summary, space: Space, scan: Scan) -> Clustering:
    """One exact EM step over the real rows."""
    old, floors = clustering.mixture, clustering.variance_floors
    assert floors is not None
    assert old is not None
    assert clustering.covariance is not None
    assert clustering.bic is not None
    sums, weights, cost = scan(Expectation(old))
    family = Family(clustering.covariance, np.where(floors > 0, space.scale, 0), floors)
    n_rows = sums.weights / sums.weights.sum() * distinct_rows(summary, family.scale).sum()
    new = family.densities(sums._replace(weights=np.maximum(sums.weights, 1e-300)), n_rows)
    # An EM step gains at least what it adds to the mean scores.
    cost -= float(sums.weights @ (sums.mean_scores(new) - sums.mean_scores(old)))
    return replace(
        clustering,
        centers=new.means,
        weights=np.where(weights > 0, weights, sums.weights),
        cost=cost,
        cost_is_estimate=True,
        whiteners=new.whiteners,
        log_peaks=new.log_peaks,
        bic=clustering.bic + 2 * (cost - clustering.cost),
    )


class Statistics(NamedTuple):
    """What EM needs to know of some rows."""

    components: Components  # each row counts for each by its probability
    weights: Floats  # (k,) each row counts for its likeliest
    cost: float  # the negative log-likelihood


@dataclass(frozen=True)
class Expectation(Aggregation[Block, Statistics]):
    """The E step."""

    mixture: Gaussians

    def start(self, shard: ShardContext) -> Statistics:
        means, whiteners, _ = self.mixture
        empty = Components(np.zeros(len(means)), means, np.zeros_like(whiteners))
        return Statistics(empty, np.zeros(len(means)), 0.0)

    @limiting_blas()
    def update(self, state: Statistics, batch: Block) -> Statistics:
        (sums, weights, cost), mixture = state, self.mixture
        for part in mixture.strips(len(batch.rows), len(weights)):
            rows, own = batch.rows[part], batch.weights[part]
            ownership = mixture.scores(rows)
            weights += np.bincount(ownership.argmax(axis=0), own, len(weights))
            cost -= float((own * to_probabilities(ownership)).sum())
            added = Components.of_rows(rows, own, ownership, mixture.means, sums.is_full)
            sums = sums.joined(added)
        return Statistics(sums, weights, cost)

    def merge(self, first: Statistics, later: Statistics, n_rows: int) -> Statistics:
        sums = first.components.joined(later.components)
        return Statistics(sums, first.weights + later.weights, first.cost + later.cost)


def strict_bic(clustering: Clustering, summary: Summary) -> float:
    """The BIC if each entry is evidence of just one row. Past its minimum, little is gained."""
    assert clustering.covariance is not None
    assert clustering.variance_floors is not None
    floors = clustering.variance_floors
    family = Family(clustering.covariance, np.sign(floors), floors)
    return 2 * clustering.cost + _penalty(family, clustering.n_clusters, summary, 1)


def _penalty(family: Family, count: int, summary: Summary, most_per_entry: float) -> float:
    """BIC's. An entry of distinct rows is evidence of so many at most, and any is of one."""
    total = summary.weights.sum()
    most = np.inf if summary.is_exact else most_per_entry * summary.size
    evidence = np.clip(total, summary.size, most)
    return float(family.n_parameters(count) * np.log(evidence) * total / evidence)


def _describe(mixture: Mixture, summary: Summary) -> Clustering:
    family, gaussians = mixture.entries.family, mixture.gaussians
    labels, count = _likeliest(mixture.ownership), len(gaussians.means)
    cost = float(-summary.weights.sum() * mixture.log_likelihood)
    evidence = _MOST_EVIDENCE if mixture.entries.is_exact == summary.is_exact else 1
    return Clustering(
        entry_labels=labels,
        centers=gaussians.means,
        weights=np.bincount(labels, summary.weights, count).astype(np.float64),
        cost=cost,
        cost_power=2,
        cost_is_estimate=not summary.is_exact,
        whiteners=gaussians.whiteners,
        log_peaks=gaussians.log_peaks,
        covariance=family.covariance,
        variance_floors=family.floors,
        bic=2 * cost + _penalty(family, count, summary, evidence),
        warnings=tuple(_warnings(mixture.entries, count)),
    )


def _warnings(entries: Entries, count: int) -> Iterator[Message]:
    family, size = entries.family, entries.summary.size / count
    if family.covariance == "full" and 1 < size <= family.width:
        yield Message(
            "Full covariances of {width:,} columns cannot be estimated from about {size:,} {unit} "
            "each, so the components show little of their slant. {--covariance:diagonal} suits "
            "such data, and is quicker.",
            kind="scarce-covariance",
            width=family.width,
            size=round(size),
            unit="distinct rows" if entries.is_exact else "entries",
        )


def _likeliest(ownership: Floats) -> Ints:
    """Each entry's component. One that is nobody's likeliest takes the entry that it fits best."""
    labels: Ints = ownership.argmax(axis=0)
    while not (sizes := np.bincount(labels, minlength=len(ownership))).all():
        empty = sizes.argmin()
        labels[np.where(sizes[labels] > 1, ownership[empty], -1).argmax()] = empty
    return labels


METHOD = Method(
    name="gmm",
    metrics=("euclidean",),
    cluster=cluster,
    bytes_needed=bytes_needed,
    own_options=("covariance", "n_init"),
    refine=until_converged(em_step),
    k_search="bic",
    strict_bic=strict_bic,
    is_mixture=True,
)
