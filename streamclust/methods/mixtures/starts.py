"""Where EM starts, and which start is followed up.

Starts alternate between k-means and a mixture with too many components, whose most alike pairs are
merged (Runnalls, 2007): k-means alone cuts long groups in two and joins their neighbours. Even
where it cuts none, it may join the wrong ones.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.methods.centroids import kmeans
from streamclust.methods.mixtures.components import Components, Family
from streamclust.methods.mixtures.em import Entries, Mixture
from streamclust.options import Options

_ROUGH = 5e-4  # the least gain per row and step
_SURPLUS = 3  # times k: the components of a start that merges
_MOST_STARTS = 12  # by default, for the smallest problems
_SEARCH_WORK = 2e8  # multiply-adds of one step, summed over the starts
_MERGING_WORK = 2e9  # multiply-adds, to weigh every pair of components


def best_start(summary: Summary, space: Space, options: Options) -> Mixture:
    """The likeliest start, after some steps of EM."""
    first = kmeans.cluster(summary, space, replace(options, n_init=1))
    own_centers = first.centers[first.entry_labels]
    entries = Entries(summary, Family.around(summary, space.scale, options.covariance, own_centers))
    best = entries.start(first.entry_labels, first.centers).run(_ROUGH)
    return _best_of(best, _further_starts(entries, summary, space, options), options.n_init is None)


def most_components(width: int, options: Options) -> int:
    """Those of a start that merges, if weighing every pair of them is affordable; or else k."""
    count = options.most_clusters
    work_per_pair = 1000 + (width**3 if options.covariance == "full" else 30 * width)
    can_merge = (_SURPLUS * count) ** 2 * work_per_pair <= _MERGING_WORK
    return _SURPLUS * count if can_merge else count


def _best_of(best: Mixture, starts: Iterable[Mixture], may_stop: bool) -> Mixture:
    """If it `may_stop`, it does so once enough starts agree."""
    enough_agreeing = 4 if best.entries.is_exact else 2
    n_agreeing = 1
    for start in starts:
        other = start.run(_ROUGH)
        # One with more strays, likelier or not, has fewer components left for the groups.
        if other.n_strays <= best.n_strays:
            gain = other.log_likelihood - best.log_likelihood
            if abs(gain) < 2 * _ROUGH:
                n_agreeing += 1
            elif gain > 0:
                n_agreeing = 1
            if gain > 0:
                best = other
        if may_stop and n_agreeing == enough_agreeing:
            break
    return best


def _further_starts(
    entries: Entries, summary: Summary, space: Space, options: Options
) -> Iterator[Mixture]:
    count, width = options.most_clusters, summary.width
    n_covariances = width**2 if options.covariance == "full" else width
    work = summary.size * count * (n_covariances + 64)
    n_starts = options.n_init or int(np.clip(_SEARCH_WORK / work, 2, _MOST_STARTS))
    for turn in range(1, n_starts if count > 1 else 1):
        n_components = most_components(width, options) if turn % 2 else count
        plain = Options(
            n_clusters=min(n_components, summary.size),
            local_search=False,
            random_state=options.random_state * _MOST_STARTS + turn,
        )
        groups = kmeans.cluster(summary, space, plain)
        start = entries.start(groups.entry_labels, groups.centers)
        yield _merged(start.run(_ROUGH, 2), count) if groups.n_clusters > count else start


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
        alone[kept] = costs(union)[0]
        alive = alive[alive != gone]
        ownership[kept] += ownership[gone]
        losses[gone] = losses[:, gone] = np.inf
        weigh(kept, alive[alive != kept])
    return mixture.entries.maximise(ownership[alive], parts.means[alive])
