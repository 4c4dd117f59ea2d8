"""What is said of a fit that is valid, but perhaps not what the user wanted."""

from collections.abc import Iterator, Sequence

import numpy as np

from streamclust.core.categories import Categories
from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.encoding.batches import NO_DIRECTION, Counts
from streamclust.errors import InputError, NoRowsError
from streamclust.feedback import listener
from streamclust.io.where.condition import selects_nothing
from streamclust.messages.message import Message
from streamclust.messages.wording import counted, quote
from streamclust.methods.registry import method_named
from streamclust.model.state import State
from streamclust.model.wild_values import far_group_notes, wild_value_warnings
from streamclust.tree.cftree import CFTree

_MANY_SKIPPED = 0.1  # of the rows
_MANY_UNKNOWN = 0.001  # of the rows, with a category that there was no room for
_MANY_REMOVED = 0.25  # of the weight
_DOMINANT = 0.9  # of the weight
_NEAR_EMPTY = 0.01  # of the mean cluster's weight
_FAR = 100.0  # times a column's mean squared deviation
_FLATTENED = 0.1  # of a column's squared error, if that is all that its other values make up
_NAMED_COLUMNS = 6
_SCALE_DRIFT = 3.0  # the factor by which a column's spread may move before it is mentioned
_DECISIVE = 0.95  # of the squared distance between the centres

_MISSING_NOTE, _FILTER_NOTE = "missing-values", "filtered-rows"
_FILLING = Message("Leave such columns out with {--exclude}, or fill them with {--missing:mean}.")


def check_rows(state: State, name: str, before: State | None = None) -> None:
    """Say what became of the rows of the source `name`, and refuse if none is left."""
    counts = state.counts
    if counts.rows_read == 0:
        raise NoRowsError(f"{name} holds no rows.")
    if counts.rows_filtered == counts.rows_read:
        raise selects_nothing(state.options.where or "", name)
    for warning in wild_value_warnings(state, before):
        listener().warn(warning)
    if state.summary.size == 0:
        if counts.rows_used and not state.learned.tree.wild.size:
            raise InputError(f"Every row of {name} has the weight zero.")
        text = "Every row of {name} lacks a value ({missing}). {remedy}"
        raise InputError(Message(text, name=name, missing=_listed(counts), remedy=_FILLING))
    for note in (*_filter_notes(state), *_missing_notes(state), *far_group_notes(state)):
        listener().note(note)
    warn_of_skipped_rows(counts)
    warn_of_tree(state.learned.tree)


def with_missing_note(state: State) -> State:
    """With what became of all rows so far, in place of an earlier count."""
    state = state.with_notes(_filter_notes(state), outdated=_FILTER_NOTE)
    return state.with_notes(_missing_notes(state), outdated=_MISSING_NOTE)


def _filter_notes(state: State) -> list[Message]:
    if state.options.where is None:
        return []
    counts, text = (
        state.counts,
        "{selected:,} of {read:,} rows meet the condition of {--where}, {where}.",
    )
    fields = {"selected": counts.rows_selected, "read": counts.rows_read}
    return [Message(text, kind=_FILTER_NOTE, where=quote(state.options.where), **fields)]


def _missing_notes(state: State) -> list[Message]:
    counts = state.counts
    if not counts.missing:
        return []
    text = (
        "Skipped {skipped:,} of {read:,} rows for missing values ({missing}); {--missing:mean} "
        "fills them in."
    )
    if state.fill is not None:
        text = "Filled missing values with their column's mean ({missing})."
    fields = {
        "skipped": counts.rows_skipped,
        "read": counts.rows_selected,
        "missing": _listed(counts),
    }
    return [Message(text, kind=_MISSING_NOTE, **fields)]


def warn_of_skipped_rows(counts: Counts) -> None:
    if counts.rows_read and not counts.rows_selected:
        text = "No row meets the condition of {--where}, so none has a cluster."
        listener().warn(Message(text, kind="nothing-selected"))
    # A CSV file's empty rows are skipped too, but lack no value.
    n_lacking = min(counts.rows_skipped, sum(counts.missing.values()))
    if n_lacking > _MANY_SKIPPED * counts.rows_selected:
        listener().warn(
            Message(
                "{share:.0%} of the rows were skipped for missing values ({missing}).{remedy}",
                kind="many-skipped",
                share=n_lacking / counts.rows_selected,
                missing=_listed(counts),
                remedy="" if NO_DIRECTION in counts.missing else Message.join(" ", ["", _FILLING]),
            )
        )


def warn_of_tree(tree: CFTree) -> None:
    if tree.categories is not None and tree.entries.size:
        for warning in _unknown_categories(tree.entries, tree.categories):
            listener().warn(warning)
    asked, reached = tree.settings.threshold, tree.threshold
    if asked is not None and reached is not None and reached > asked:
        listener().warn(
            Message(
                "The threshold rose from {asked:.4g} to {reached:.4g} to keep within {budget:,} "
                "entries{also}. Raise {--max-entries} to keep it.",
                kind="threshold-rose",
                asked=asked,
                reached=reached,
                budget=tree.settings.max_entries,
                also=", or because the columns' scale moved" * (tree.settings.scaling != "none"),
            )
        )


def warn_of_drift(state: State) -> None:
    """Of a column whose spread has moved far from the scale that the model keeps."""
    tree = state.learned.tree
    varied = np.flatnonzero(tree.fixed_scale)
    if varied.size == 0:
        return
    ratios = tree.fixed_scale[varied] / tree.running_scale[varied]
    worst = int(np.abs(np.log(ratios)).argmax())
    if not 1 / _SCALE_DRIFT < ratios[worst] < _SCALE_DRIFT:
        listener().warn(
            Message(
                "The spread of {column} is now {ratio:.3g} times what the model scales it by. The "
                "scale stays, so that clusters keep their meaning; `recluster` with "
                "{--rescale:True} renews it.",
                kind="scale-drift",
                column=quote(state.layout.feature_names[varied[worst]]),
                ratio=float(ratios[worst]),
            )
        )


def warn_of_clusters(state: State, clustering: Clustering) -> None:
    summary, options = state.summary, state.options
    warnings = [
        *_flattened_column(state),
        *(_uneven_clusters(clustering, state) if clustering.n_clusters > 1 else ()),
        *_decisive_column(clustering, state.space, state.encoder.dimensions),
        *(_many_removed(clustering, summary) if options.remove_outliers else ()),
    ]
    for warning in warnings:
        listener().warn(warning)


def _listed(counts: Counts) -> str:
    """Such as: 'a' 120, 'b' 7."""
    worst = sorted(counts.missing.items(), key=lambda pair: -pair[1])
    listed = ", ".join(f"{quote(name)} {count:,}" for name, count in worst[:_NAMED_COLUMNS])
    n_unnamed = len(worst) - _NAMED_COLUMNS
    return f"{listed} and {counted(n_unnamed, 'more column')}" if n_unnamed > 0 else listed


def _unknown_categories(summary: Summary, categories: Categories) -> Iterator[Message]:
    others = summary.means[:, len(categories.numbers) : categories.n_columns]
    shares = np.average(others, axis=0, weights=summary.weights)
    for name, share in zip(categories.columns, shares.tolist(), strict=True):
        if share > _MANY_UNKNOWN:
            yield Message(
                "Column {column} has more values than there is room to count, so in {share:.1%} of "
                "the rows it matches no centre. Raise {--max-categories}, or leave it out with "
                "{--exclude}.",
                kind="many-categories",
                column=quote(name),
                share=share,
            )


def _flattened_column(state: State) -> Iterator[Message]:
    """A few far values can make up a column's spread, and so squeeze all its others together."""
    summary, spread, names = (
        state.summary,
        state.learned.tree.spread,
        state.layout.numeric.feature_names,
    )
    if summary.size < 3 or not len(spread.weights):
        return
    plain = {own.dimension for own in state.layout.features if own.transform is None}
    heaviest, total_weight = summary.weights.argmax(), summary.weights.sum()
    flattened = []
    for column, variance in enumerate(
        spread.squared_deviations[0, : len(names)] / spread.weights[0]
    ):
        means = summary.means[:, column]
        squared = (means - means[heaviest]) ** 2
        errors = summary.weights * squared + summary.squared_deviations[:, column]
        rest = errors[squared <= _FAR * variance].sum() / total_weight
        if column in plain and 0 < rest < _FLATTENED * variance and squared.max() > _FAR * variance:
            flattened.append((rest / variance, column, int(squared.argmax())))
    # If every column is squeezed, they still compare fairly.
    if 0 < len(flattened) < len(names):
        _, column, entry = min(flattened)
        yield Message(
            "Row {row:,} has {value:g} in {column}. Scaled by that, the column's other values "
            "hardly count. Make such values null, or use {--transform:auto}.",
            kind="wild-value",
            row=int(summary.row_numbers[entry]),
            value=float(summary.exemplars[entry, column]),
            column=quote(names[column]),
        )


def _uneven_clusters(clustering: Clustering, state: State) -> Iterator[Message]:
    shares = clustering.weights / state.weight
    if shares.max() > _DOMINANT:
        yield Message(
            "One cluster holds {share:.1%} of the rows. Outliers or a heavy-tailed column may have "
            "taken the others: look at their centres, or try {--transform:auto}.",
            kind="dominant-cluster",
            share=float(shares.max()),
        )
    n_tiny = np.count_nonzero(shares < _NEAR_EMPTY * shares.mean())
    if n_tiny >= max(2, len(shares) / 10) and not method_named(state.options.method).finds_k:
        yield Message(
            "{n_tiny:,} of the {count:,} clusters are nearly empty, so they probably hold "
            "outliers. Remove those rows, or raise {-k} to leave more clusters for the rest.",
            kind="tiny-clusters",
            n_tiny=n_tiny,
            count=len(shares),
        )


def _decisive_column(
    clustering: Clustering, space: Space, names: Sequence[str]
) -> Iterator[Message]:
    # Two centres always differ along a line, which can be one of two columns by chance.
    can_tell = clustering.n_clusters > 2 or (clustering.n_clusters == 2 and len(names) > 2)
    if not can_tell or np.count_nonzero(space.scale) < 2 or space.is_spherical:
        return
    shares = clustering.weights / clustering.weights.sum()
    gaps = (clustering.centers - np.einsum("k,kd->d", shares, clustering.centers)) * space.scale
    between = np.einsum("k,kd->d", shares, gaps**2)  # each column's variance of the centres
    if between.max() > _DECISIVE * between.sum():
        yield Message(
            "The column {column} decides the clusters almost alone. If it should not, use "
            "{--exclude} or {--column-weights}, or check {--scale}.",
            kind="decisive-column",
            column=quote(names[int(between.argmax())]),
        )


def _many_removed(clustering: Clustering, summary: Summary) -> Iterator[Message]:
    if (share := 1 - clustering.weights.sum() / summary.weights.sum()) > _MANY_REMOVED:
        yield Message(
            "{share:.0%} of the rows were removed as outliers, perhaps with whole clusters that "
            "are sparser than the others. Raise {--outlier-factor} to keep more.",
            kind="many-removed",
            share=float(share),
        )
