"""Where EM starts, and which start is followed up.

Starts alternate between k-means and a mixture with too many components, whose most alike pairs are
merged (Runnalls, 2007): k-means alone cuts long groups in two and joins their neighbours. Even
where it cuts none, it may join the wrong ones. Both miss thin groups that lie side by side, so a
last start is k-means in coordinates that make those round.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.methods.centroids import kmeans
from streamclust.methods.mixtures.components import ROWS_PER_COLUMN, Components, Family
from streamclust.methods.mixtures.em import Entries, Mixture, widened
from streamclust.methods.mixtures.floors import Floors
from streamclust.methods.mixtures.whitening import whitened_within
from streamclust.options import Options

_ROUGH = 5e-4  # the least gain per row and step
_SURPLUS = 3  # times k: the components of a start that merges
_MOST_STARTS = 12  # by default, for the smallest problems
_SEARCH_WORK = 2e8  # multiply-adds of one step, summed over the starts
_MERGING_WORK = 2e9  # multiply-adds, to weigh every pair of components
_MOST_WHITENED, _ENTRIES_PER_COLUMN = 32, 20  # past these, neighbours tell nothing of a shape
_CLEAR_GAIN = 0.1  # per row, for which a fit to the exemplars replaces one to all rows
_ROUNDED_MARGIN = 0.05  # per row: on coarse steps, a wrong mixture can be this much likelier
_MOST_ROWS = 10_000  # more only measure how far the groups are from normal
_MANY_MOVED = 10  # times the share that lies between two groups
_ROUNDED = 1e-3  # a coarseness from which the steps of some column matter
_APART = 0.999  # the mean probability of a group's entries, if the start cuts through nothing


def best_start(summary: Summary, space: Space, options: Options) -> Mixture:
    """The likeliest start, after some steps of EM."""
    first = kmeans.cluster(summary, space, replace(options, n_init=1))
    floors = Floors.of(summary, first.centers[first.entry_labels])
    added = floors.added * (space.scale > 0)
    family = Family(options.covariance, np.where(added > 0, space.scale, 0), added)
    entries = Entries(summary, family, floors.spikes * (space.scale > 0))
    best = entries.start(first.entry_labels)
    is_cut, best = _cuts_a_group(best, first.entry_labels), best.run(_ROUGH)
    if options.n_init == 1 or first.n_clusters == 1:
        return best
    if is_rounded := best.coarseness > _ROUNDED:
        space = _discounting_steps(summary, family)
        best = _best_of(best, [_start(entries, summary, space, options, 0)])
    if skips_search(summary.size, summary.width, options):
        return best
    best = _best_of(best, _further_starts(entries, space, options), options.n_init is None)
    can_whiten = 1 < family.width <= min(_MOST_WHITENED, summary.size // _ENTRIES_PER_COLUMN)
    if can_whiten and (is_cut or is_rounded):  # a cut between two steps looks like a gap
        return _best_with_exemplars(best, _whitened(summary, family, options), options)
    if is_rounded and not entries.is_exact:
        return _best_with_exemplars(best, summary.exemplars * space.scale, options)
    return best


def skips_search(n_entries: int, width: int, options: Options) -> bool:
    """With few entries for each column, the likeliest of many starts is the most overfitted."""
    is_scarce = n_entries < ROWS_PER_COLUMN * width * options.most_clusters
    return is_scarce and options.covariance == "full" and options.n_init is None


def most_components(width: int, options: Options) -> int:
    """Those of a start that merges, if weighing every pair of them is affordable; or else k."""
    count = options.most_clusters
    work_per_pair = 1000 + (width**3 if options.covariance == "full" else 30 * width)
    can_merge = (_SURPLUS * count) ** 2 * work_per_pair <= _MERGING_WORK
    return _SURPLUS * count if can_merge else count


def _best_of(best: Mixture, starts: Iterable[Mixture], may_stop: bool = False) -> Mixture:
    """If it `may_stop`, it does so once enough starts agree."""
    enough_agreeing = 4 if best.entries.is_exact else 2
    n_agreeing = 1
    for start in starts:
        other = start.run(_ROUGH)
        # One with more strays, likelier or not, has fewer components left for the groups.
        if other.n_strays <= best.n_strays:
            gain = other.gain_over(best)
            margin = _margin(other, best)
            if abs(gain) < 2 * _ROUGH:
                n_agreeing += 1
            elif gain > margin:
                n_agreeing = 1
            if gain > margin:
                best = other
        if may_stop and n_agreeing == enough_agreeing:
            break
    return best


def _margin(other: Mixture, best: Mixture) -> float:
    """The gain per row for which a start replaces an earlier one.

    Very different mixtures can be about equally likely, and that of k-means is then the plainest.
    So the gain must pass two standard errors (Vuong, 1989), and what rounding can give.
    """
    entries = best.entries
    gains = other.entry_scores - best.entry_scores - (other.log_likelihood - best.log_likelihood)
    # A few rows that one of the two fits very badly are no reason to doubt the gain.
    error = np.sqrt(entries.shares @ np.minimum(gains**2, 1) / min(entries.n_rows, _MOST_ROWS))
    return float(2 * error + _ROUNDED_MARGIN * min(best.coarseness, other.coarseness))


def _cuts_a_group(start: Mixture, labels: Ints) -> bool:
    kept = start.entries.shares * start.ownership[labels, np.arange(len(labels))]
    return bool((np.bincount(labels, kept) < _APART * start.components.weights).any())


def _discounting_steps(summary: Summary, family: Family) -> Space:
    """Columns of few values weigh less in it, or k-means would split on any z-scored flag."""
    whole = summary.merged(np.zeros(summary.size, np.int64), family.scale)
    variances = whole.squared_deviations[0] / whole.weights[0]
    squared_steps = np.maximum(12 * family.floors, np.finfo(float).tiny)
    return Space(family.scale * variances / (variances + squared_steps))


def _best_with_exemplars(best: Mixture, coordinates: Floats, options: Options) -> Mixture:
    """`best`, or a start from k-means on the exemplars, which have these coordinates.

    Entries that are wider than the gaps between groups blend them past repair. But the exemplars
    are real rows, so the mixture is fitted to them if they show groups that the entries do not.
    """
    entries, count = best.entries, len(best.ownership)
    summary = entries.summary
    sample = entries.replaced(Summary.of_rows(summary.exemplars, summary.weights))
    points, space = (
        Summary.of_rows(coordinates, summary.weights),
        Space(np.ones(coordinates.shape[1])),
    )
    plain, merged = (_start(sample, points, space, options, turn) for turn in range(2))
    found = _best_of(plain.run(_ROUGH), [merged])
    if len(found.ownership) < count:
        return best
    best = _best_of(best, [entries.maximise(found.ownership, found.components.means)])
    if entries.is_exact:
        return best
    # Exemplars lie nearer the means than other rows do, so only fits to them can be compared.
    held = sample.maximise(best.ownership, best.components.means).run(_ROUGH, 2)
    # A search among few rows overfits them, but least where it finds groups that are far apart.
    by_chance = entries.family.n_parameters(count) * (sample.shares**2).sum()
    by_chance /= 2 if _unsure(found) < 1 - _APART else 1
    if found.gain_over(held) > _CLEAR_GAIN + by_chance and found.n_strays <= held.n_strays:
        return widened(found, entries)
    # Or the groups are the same, and far apart, but blends have put the borders in the wrong place.
    moved = sample.shares @ (
        held.ownership.argmax(axis=0) != best.gaussians.likeliest(sample.means)
    )
    return widened(held, entries) if moved > _MANY_MOVED * (_unsure(held) + 1 - _APART) else best


def _unsure(mixture: Mixture) -> float:
    """The share of the weight that is expected in another component than its likeliest."""
    return float(1 - mixture.entries.shares @ mixture.ownership.max(axis=0))


def _whitened(summary: Summary, family: Family, options: Options) -> Floats:
    """The exemplars, in coordinates that make the groups round."""
    rng, order = np.random.default_rng(options.random_state), summary.standard_order(family.scale)
    # Rounded values lie on thin planes too, unless they are spread over their steps.
    jitter = rng.uniform(-1, 1, summary.means.shape) * np.sqrt(3 * family.floors)
    rows = ((summary.exemplars[order] + jitter) * family.scale)[:, family.scale > 0]
    return whitened_within(rows, options.most_clusters, rng)[order.argsort()]


def _further_starts(entries: Entries, space: Space, options: Options) -> Iterator[Mixture]:
    summary = entries.summary
    count, width = options.most_clusters, summary.width
    n_covariances = width**2 if options.covariance == "full" else width
    work = summary.size * count * (n_covariances + 64)
    n_starts = options.n_init or int(np.clip(_SEARCH_WORK / work, 2, _MOST_STARTS))
    for turn in range(1, n_starts):
        yield _start(entries, summary, space, options, turn)


def _start(entries: Entries, points: Summary, space: Space, options: Options, turn: int) -> Mixture:
    """From k-means on `points`, one for each entry. Every other turn has components to merge."""
    count = options.most_clusters
    n_components = most_components(entries.summary.width, options) if turn % 2 else count
    plain = Options(
        n_clusters=min(n_components, points.size),
        local_search=False,
        random_state=options.random_state * _MOST_STARTS + turn,
    )
    groups = kmeans.cluster(points, space, plain)
    start = entries.start(groups.entry_labels)
    return _merged(start.run(_ROUGH, 2), count) if groups.n_clusters > count else start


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
