"""A Gaussian mixture, by EM on the weighted entries. docs/mixtures.md says what is estimated.

Starts alternate between k-means and a mixture with too many components, whose most alike pairs are
merged (Runnalls, 2007): k-means alone cuts long groups in two and joins their neighbours. Cost of
a step: m k d^2 with full covariance, and m k d otherwise.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from streamclust.arrays import Block, Floats, Ints
from streamclust.clustering import Clustering
from streamclust.kernels.gaussians import to_probabilities
from streamclust.methods import kmeans
from streamclust.methods.mixtures.components import Components, Family
from streamclust.methods.mixtures.em import Entries, Mixture, without_blends
from streamclust.options import Options
from streamclust.space import Space
from streamclust.summary import Summary

_ROUGH, _FINE = 5e-4, 1e-5  # the least gain per row and step: of a start, and of the best one
_SURPLUS = 3  # times k: the components of a start that merges
_MOST_STARTS = 12
_SEARCH_WORK = 2e8  # multiply-adds of one step, summed over the starts
_MERGING_WORK = 2e9


def cluster(summary: Summary, space: Space, options: Options) -> Clustering:
    first = kmeans.cluster(summary, space, replace(options, n_init=1))
    homes = first.centers[first.entry_labels]
    entries = Entries(summary, Family.around(summary, space.scale, options.covariance, homes))
    best = entries.start(first.entry_labels, first.centers).run(_ROUGH)
    n_agreeing = 1
    for start in _further_starts(entries, summary, space, options):
        other = start.run(_ROUGH)
        if other.n_strays > best.n_strays:  # likelier or not, it has fewer left for the groups
            continue
        if abs(other.log_likelihood - best.log_likelihood) < 2 * _ROUGH:
            n_agreeing += 1
        elif other.log_likelihood > best.log_likelihood:
            n_agreeing = 1
        best = max(best, other, key=lambda mixture: mixture.log_likelihood)
        if options.n_init is None and n_agreeing == (4 if entries.is_exact else 2):
            break
    return _describe(without_blends(best.run(_FINE), summary), summary)


def bytes_needed(n_entries: int, width: int, options: Options) -> int:
    count = (options.n_clusters or 1) * (_SURPLUS if _merges(width, options) else 1)
    shape = width * (width if options.covariance == "full" else 1)
    own = n_entries * (7 * count + 12 * width + 16) + 24 * count * (shape + width) + 4 * count**2
    return 8 * own + kmeans.bytes_needed(n_entries, width, replace(options, n_clusters=count))


def refine(
    clustering: Clustering, summary: Summary, space: Space, blocks: Iterable[Block]
) -> Clustering:
    """One exact EM step over the real rows."""
    old, count, floors = clustering.mixture, clustering.n_clusters, clustering.variance_floors
    assert floors is not None
    assert old is not None
    assert clustering.covariance is not None
    assert clustering.bic is not None
    sums = Components(np.zeros(count), old.means, np.zeros_like(old.whiteners))
    weights, cost = np.zeros(count), 0.0
    for rows, row_weights, _ in blocks:
        for part in old.strips(len(rows), count):
            own, ownership = row_weights[part], old.scores(rows[part])
            weights += np.bincount(ownership.argmax(axis=0), own, count)
            cost -= float((own * to_probabilities(ownership)).sum())
            sums = sums.joined(
                Components.of_rows(rows[part], own, ownership, old.means, sums.is_full)
            )
    family = Family(clustering.covariance, np.where(floors > 0, space.scale, 0), floors)
    new = family.densities(sums._replace(weights=np.maximum(sums.weights, 1e-300)))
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


def _further_starts(
    entries: Entries, summary: Summary, space: Space, options: Options
) -> Iterator[Mixture]:
    count, width = options.n_clusters or 1, summary.width
    work = summary.size * count * (width * (width if options.covariance == "full" else 1) + 64)
    n_starts = options.n_init or int(np.clip(_SEARCH_WORK / work, 2, _MOST_STARTS))
    for turn in range(1, n_starts if count > 1 else 1):
        surplus = _SURPLUS if turn % 2 and _merges(width, options) else 1
        plain = Options(
            n_clusters=min(surplus * count, summary.size),
            local_search=False,
            random_state=options.random_state * _MOST_STARTS + turn,
        )
        groups = kmeans.cluster(summary, space, plain)
        start = entries.start(groups.entry_labels, groups.centers)
        yield _merged(start.run(_ROUGH, 2), count) if groups.n_clusters > count else start


def _merges(width: int, options: Options) -> bool:
    """Whether starts that merge are affordable: they weigh every pair of components."""
    work_per_pair = 1000 + (width**3 if options.covariance == "full" else 30 * width)
    return (_SURPLUS * (options.n_clusters or 1)) ** 2 * work_per_pair <= _MERGING_WORK


def _merged(mixture: Mixture, count: int) -> Mixture:
    """Merge the pairs that lose least likelihood, until `count` components are left."""
    family, ownership = mixture.entries.family, mixture.ownership
    parts = Components._make(map(np.array, mixture.components))

    def costs(some: Components) -> Floats:
        """The negative log-likelihood of their own rows, up to what no merge changes."""
        own: Floats = some.weights * (family.log_volumes(some.covariances) - np.log(some.weights))
        return own

    def weigh(one: int, others: Ints) -> None:
        unions = parts.take(others).joined(parts.take(np.array([one])))
        losses[one, others] = losses[others, one] = costs(unions) - alone[one] - alone[others]

    alive, alone = np.arange(len(ownership)), costs(parts)
    losses = np.full((len(alive), len(alive)), np.inf)
    for one in alive[1:]:
        weigh(one, alive[:one])
    while len(alive) > count:
        kept, gone = divmod(int(losses.argmin()), len(losses))
        union = parts.take(np.array([kept])).joined(parts.take(np.array([gone])))
        for array, value in zip(parts, union, strict=True):
            array[kept] = value[0]
        alone[kept], alive = costs(union)[0], alive[alive != gone]
        ownership[kept] += ownership[gone]
        losses[gone] = losses[:, gone] = np.inf
        weigh(kept, alive[alive != kept])
    return mixture.entries.maximise(ownership[alive], parts.means[alive])


def _describe(mixture: Mixture, summary: Summary) -> Clustering:
    family, gaussians, total = mixture.entries.family, mixture.gaussians, summary.weights.sum()
    labels, count = _likeliest(mixture.ownership), len(gaussians.means)
    cost = -total * mixture.log_likelihood
    # A summary cannot tell more than as many rows as it has entries would.
    evidence = total if summary.is_exact else summary.size
    return Clustering(
        entry_labels=labels,
        centers=gaussians.means,
        weights=np.bincount(labels, summary.weights, count).astype(np.float64),
        cost=float(cost),
        cost_power=2,
        cost_is_estimate=not summary.is_exact,
        whiteners=gaussians.whiteners,
        log_peaks=gaussians.log_peaks,
        covariance=family.covariance,
        variance_floors=family.floors,
        bic=float(2 * cost + family.n_parameters(count) * np.log(evidence) * total / evidence),
    )


def _likeliest(ownership: Floats) -> Ints:
    """Each entry's component. One that is nobody's likeliest takes the entry that it fits best."""
    labels: Ints = ownership.argmax(axis=0)
    while not (sizes := np.bincount(labels, minlength=len(ownership))).all():
        empty = sizes.argmin()
        labels[np.where(sizes[labels] > 1, ownership[empty], -1).argmax()] = empty
    return labels
