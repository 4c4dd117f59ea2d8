"""Warnings about a fit that is valid, but probably not what the user wanted."""

from collections.abc import Iterator, Sequence

import numpy as np

from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.engine.categories import doubts_about_categories
from streamclust.engine.scan import NO_DIRECTION, Counts
from streamclust.messages.wording import counted, quote
from streamclust.tree.cftree import CFTree

_MANY_SKIPPED = 0.1  # of the rows
_MANY_REMOVED = 0.25  # of the weight
_DOMINANT = 0.9  # of the weight
_NEAR_EMPTY = 0.01  # of the mean cluster's weight
_WILD = 100.0  # times a column's mean squared deviation
_FLATTENED = 0.1  # of a column's squared error, if that is all that its other values make up
_NAMED_COLUMNS = 6
_DECISIVE = 0.95  # of the squared distance between the centres


def describe_missing(counts: Counts) -> str:
    """Such as: 'a' 120, 'b' 7."""
    worst = sorted(counts.missing.items(), key=lambda pair: -pair[1])
    listed = ", ".join(f"{quote(name)} {count:,}" for name, count in worst[:_NAMED_COLUMNS])
    n_unnamed = len(worst) - _NAMED_COLUMNS
    return f"{listed} and {counted(n_unnamed, 'more column')}" if n_unnamed > 0 else listed


def doubts_about_rows(counts: Counts) -> Iterator[str]:
    # A CSV file's empty rows are skipped too, but lack no value.
    n_lacking = min(counts.rows_skipped, sum(counts.missing.values()))
    if n_lacking > _MANY_SKIPPED * counts.rows_read:
        doubt = (
            f"{n_lacking / counts.rows_read:.0%} of the rows were skipped for missing "
            f"values ({describe_missing(counts)})."
        )
        if NO_DIRECTION not in counts.missing:
            doubt += " Leave such columns out with --exclude, or fill them with --missing mean."
        yield doubt


def doubts_about_tree(tree: CFTree) -> Iterator[str]:
    if tree.categories is not None:
        yield from doubts_about_categories(tree.entries, tree.categories)
    asked, reached = tree.settings.threshold, tree.threshold
    if asked is not None and reached is not None and reached > asked:
        cause = f"to keep within {tree.settings.max_entries:,} entries"
        if tree.settings.scaling != "none":
            cause += ", or because the columns' scale moved"
        yield (
            f"The threshold rose from {asked:.4g} to {reached:.4g} {cause}. "
            "Raise --max-entries to keep it."
        )


def doubts_about_scale(summary: Summary, scaling: str, names: Sequence[str]) -> Iterator[str]:
    """A few wild values can make up a column's spread, and so squeeze all its others together."""
    if scaling == "none" or summary.size < 3:
        return
    heaviest, total_weight = summary.weights.argmax(), summary.weights.sum()
    flattened = []
    for column, name in enumerate(names):
        means = summary.means[:, column]
        squared = (means - means[heaviest]) ** 2
        errors = summary.weights * squared + summary.squared_deviations[:, column]
        wild = squared > _WILD * errors.sum() / total_weight
        if 0 < errors[~wild].sum() < _FLATTENED * errors.sum():
            flattened.append((name, column, int(squared.argmax())))
    # If every column is squeezed, they still compare fairly.
    if 0 < len(flattened) < len(names):
        name, column, entry = flattened[0]
        yield (
            f"Row {summary.row_numbers[entry]:,} has {summary.exemplars[entry, column]:g} in "
            f"{quote(name)}. Scaled by that, the column's other values hardly count. Make such "
            "values null, or use --scale none."
        )


def doubts_about_removal(clustering: Clustering, summary: Summary) -> Iterator[str]:
    if (share := 1 - clustering.weights.sum() / summary.weights.sum()) > _MANY_REMOVED:
        yield (
            f"{share:.0%} of the rows were removed as outliers, perhaps with whole clusters that "
            "are sparser than the others. Raise --outlier-factor to keep more."
        )


def doubts_about_clusters(
    clustering: Clustering, space: Space, names: Sequence[str]
) -> Iterator[str]:
    if clustering.n_clusters < 2:
        return
    shares = clustering.weights / clustering.weights.sum()
    if shares.max() > _DOMINANT:
        yield (
            f"One cluster holds {shares.max():.1%} of the rows. Outliers or a heavy-tailed column "
            "may have taken the others: look at their centres."
        )
    n_tiny = np.count_nonzero(shares < _NEAR_EMPTY * shares.mean())
    if n_tiny >= max(2, len(shares) / 10):
        yield (
            f"{n_tiny:,} of the {len(shares):,} clusters are nearly empty, so they probably hold "
            "outliers. Remove those rows, or raise -k to leave more clusters for the rest."
        )
    middle = np.average(clustering.centers, axis=0, weights=shares)
    gaps = (clustering.centers - middle) * space.scale
    between = np.average(gaps**2, axis=0, weights=shares)  # each column's variance of the centres
    # Two centres always differ along a line, which can be one column's by chance.
    telling = clustering.n_clusters > 2 or len(names) > 2
    varied = np.count_nonzero(space.scale) > 1 and not space.is_spherical
    if telling and varied and between.max() > _DECISIVE * between.sum():
        yield (
            f"The column {quote(names[int(between.argmax())])} decides the clusters almost alone. "
            "If it should not, use --exclude or --column-weights, or check --scale."
        )
