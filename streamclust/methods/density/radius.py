"""Clusters at a given radius, and whether the summary is fine enough to tell them.

An entry hides the gaps among its rows. So links are also tried a little shorter and a little
longer than `eps`: if the clusters stay the same, what is hidden does not matter. In many
dimensions little of an entry's radius lies along any one link, so it hides less.
"""

import math
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Flags, Floats, Ints
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.errors import OptionError
from streamclust.messages.message import Message
from streamclust.methods.density.bubbles import (
    Bubbles,
    as_distances,
    as_length,
    bytes_for_bubbles,
)
from streamclust.methods.density.settings import LEAST_ROWS
from streamclust.methods.hierarchy.dendrogram import Merges, branches
from streamclust.options import Options
from streamclust.options.engine import MOST_ENTRIES

_MOST_ROWS = 0.98  # the share of the rows whose entries' radius is judged
# As shares of eps: a radius that is always accepted, one that is if the clusters do not hinge on
# it, and the one that a larger budget aims at.
_FINE, _COARSE, _AIM = 1 / 4, 3 / 4, 1 / 5.5
_STEADY = 0.95  # of the pairs of rows that share a cluster: those that do so on both trials
_SAMPLE = 256  # rows, whose core distances suggest another eps
_BASE_BYTES = 350 * 10**6  # for the interpreter and for reading


class DenseGroups(NamedTuple):
    entries: Ints  # the core entries
    labels: Ints  # one for each of those
    warnings: tuple[Message, ...] = ()


def dense_groups(
    bubbles: Bubbles, cores: Floats, summary: Summary, space: Space, options: Options
) -> DenseGroups:
    """`cores` are the core distances."""
    assert options.eps is not None
    eps, along = as_length(options.eps, space), min(1.0, 2 / bubbles.n_dimensions)
    radius = _wide_radius(bubbles.radii, bubbles.weights)
    # A background has wide entries, but those that are too light to hold a cluster hide little.
    is_light = (cores > eps) & (bubbles.weights < (options.min_samples or LEAST_ROWS))
    if _wide_radius(bubbles.radii * np.where(is_light, along, 1), bubbles.weights) > _COARSE * eps:
        raise _too_coarse(radius, summary, space, options)
    dense = np.flatnonzero(cores <= eps)
    if len(dense) == 0:
        if radius > _FINE * eps:
            raise _too_coarse(radius, summary, space, options)
        raise OptionError(
            Message(
                "Found no cluster: no row has {--min-samples} rows within {--eps:{eps:g}}. Raise "
                "{--eps}, which is measured after scaling, lower {--min-samples}, or use "
                "{--method:hdbscan}.",
                eps=options.eps,
            )
        )
    longest = eps * (1 + 1e-9) + 2 * radius
    pairs, lengths = bubbles.spanned(dense, np.zeros(summary.size), longest=longest)
    lengths[lengths >= longest] = np.inf
    # From here on, a core entry is named by its position in `dense`.
    links = dense.searchsorted(pairs)
    labels = _components(links, lengths <= eps)
    if radius == 0:
        return DenseGroups(dense, labels)

    # Rows may lie that much nearer, or else no nearer than their entries' means do.
    nearer = along * np.hypot(*bubbles.radii[pairs].T)
    farther = np.maximum(nearer, along * bubbles.pads[pairs].sum(axis=1))
    fewest = _paired(_components(links, lengths + farther <= eps), bubbles.weights[dense])
    most = _paired(_components(links, lengths - nearer <= eps), bubbles.weights[dense])
    if fewest >= _STEADY * most:
        return DenseGroups(dense, labels)
    if along * radius > _FINE * eps:
        raise _too_coarse(radius, summary, space, options)
    warning = Message(
        "Some clusters only just join or part at this {--eps}, by less than the summary can "
        "tell. Try a little more and less {--eps}, or fit again with more {--max-entries}.",
        kind="borderline-radius",
    )
    return DenseGroups(dense, labels, (warning,))


def advice_on_radius(
    bubbles: Bubbles, min_samples: float, space: Space, options: Options
) -> Message:
    """What to try if most rows are noise."""
    assert options.eps is not None
    running = np.cumsum(bubbles.weights)
    sample = running.searchsorted((np.arange(_SAMPLE) + 0.5) / _SAMPLE * running[-1])
    cores = bubbles.core_distances(min_samples, which=np.unique(sample))[sample]
    eps = float(as_distances(np.sort(cores), space)[_SAMPLE * 3 // 4])
    if eps <= options.eps:  # the rows are dense enough, but their groups were too small
        return Message("Lower {--min-cluster-size}, raise {--eps}, or use {--method:hdbscan}.")
    return Message(
        "At {--eps:{eps:.2g}}, about three quarters would be dense. Raise {--eps}, which is "
        "measured after scaling, lower {--min-samples}, or use {--method:hdbscan}.",
        eps=eps,
    )


def _wide_radius(radii: Floats, weights: Floats) -> float:
    """A radius that the entries of nearly all rows keep within."""
    return float(np.quantile(radii, _MOST_ROWS, weights=weights, method="inverted_cdf"))


def _components(links: Ints, kept: Flags) -> Ints:
    """A label for each node of a tree, when only some of its `links` are kept."""
    merges = Merges(links, np.where(kept, 0.0, 1.0)).by_height()
    return branches(merges.as_linkage(), merges.heights > 0)


def _paired(labels: Ints, weights: Floats) -> float:
    """The share of all pairs of rows that lie in one cluster."""
    return float((np.bincount(labels, weights / weights.sum()) ** 2).sum())


def _too_coarse(radius: float, summary: Summary, space: Space, options: Options) -> OptionError:
    assert options.eps is not None
    cause = Message(
        "The summary is too coarse for {--eps:{eps:g}}: its {size:,} entries have radii of up to "
        "{radius:.2g}.",
        eps=options.eps,
        size=summary.size,
        radius=as_distances(np.array([radius]), space)[0],
    )
    budget = _budget_for(radius / (_AIM * as_length(options.eps, space)), summary, space)
    if budget > MOST_ENTRIES:
        template = "{cause} No budget would do. Raise {--eps}, or use {--method:hdbscan}."
        return OptionError(Message(template, cause=cause))
    # The summary may have been condensed for lack of memory, so the budget alone would not do.
    tree = budget * (140 * summary.width + 800)  # with a block of rows, and the copies of an ingest
    memory = _BASE_BYTES + tree + bytes_for_bubbles(budget, summary.width)
    changes = [Message("{--max-entries:{budget}}", budget=budget)]
    if memory > options.memory:
        changes.append(Message("{--memory:{size}MB}", size=math.ceil(memory / 1e7) * 10))
    if options.threshold is not None:
        changes.append(Message("no {--threshold}"))
    template = "{cause} Fit again with {changes}, raise {--eps}, or use {--method:hdbscan}."
    return OptionError(Message(template, cause=cause, changes=Message.join(" and ", changes)))


def _budget_for(shrinkage: float, summary: Summary, space: Space) -> int:
    """The budget that divides the radii by `shrinkage`, even if the rows fill all dimensions."""
    varied = np.count_nonzero(summary.squared_deviations.any(axis=0) * space.scale)
    # Some entry's exemplar is among the last rows. The total weight counts rows only if unweighted.
    last_row = int(summary.row_numbers.max()) + 1
    n_rows = max(1.1 * last_row, min(summary.weights.sum(), 2 * last_row))
    # A tree may have filled its budget now, and yet be a fifth short of it next time.
    growth = min((varied - space.is_spherical) * math.log(shrinkage), 50)
    budget = min(n_rows, summary.size * math.exp(growth) / 0.8)
    unit = 10 ** max(0, int(math.log10(budget)) - 1)
    return int(math.ceil(budget / unit) * unit)
