"""Columns that are numbers, and so are used, but that probably distort the clusters."""

import numpy as np

from streamclust.arrays import Floats, Rows
from streamclust.io.choosing.names import name_words
from streamclust.messages.message import Message
from streamclust.messages.wording import listing, quote

_FEWEST_ROWS = 50  # in fewer, columns agree by chance
_MOST_COLUMNS = 128  # among more, no pair or single column weighs much
_DUPLICATE_CORRELATION = 0.998  # the same quantity in other units, or rounded
_DUPLICATE_RANK_CORRELATION = 0.99  # lower, since rounding makes ties
_MOST_PAIRS, _SHOWN_PAIRS = 100, 4  # to rank, which takes sorting; and to name
_FEWEST_CODES = 30  # pairs of rows with equal values, and with neighbouring ones, for a steady mean
# Of the mean difference between random rows: rows are alike below one share, unrelated above the
# other. A column whose own such difference is small, in standard deviations, is nearly constant.
_ALIKE, _UNRELATED, _NEARLY_CONSTANT = 0.4, 0.5, 0.5
_CODE_WORK = 1 << 20  # values compared in the search for codes: some 20 ms
_CODE_WORDS = {"code", "zip", "zipcode", "postcode", "fips", "phone", "key", "sk", "sku", "no"}


def suspect_columns(sample: dict[str, Floats], look_for_codes: bool) -> list[Message]:
    """Warnings about columns, given their first values."""
    if not 1 < len(sample) <= _MOST_COLUMNS:
        return []
    names, columns = list(sample), np.array(list(sample.values()), np.float64)
    columns = columns.compress(np.isfinite(columns).all(axis=0), axis=1)
    if columns.shape[1] < _FEWEST_ROWS:
        return []
    scores = _standardised(columns)
    warnings = []
    if pairs := _near_duplicates(names, scores):
        shown, n_more = ", ".join(pairs[:_SHOWN_PAIRS]), len(pairs) - _SHOWN_PAIRS
        more = f" and {n_more:,} more pairs" if n_more > 0 else ""
        warnings.append(
            Message(
                "Nearly the same in the first rows, so they count double: {pairs}. Drop one of a "
                "pair with {--exclude}.",
                kind="duplicate-columns",
                pairs=shown + more,
            )
        )
    if look_for_codes and (codes := _codes(names, columns, scores)):
        warnings.append(
            Message(
                "These whole numbers look like codes, not amounts: {columns}. If they are, drop "
                "them with {--exclude}, or give {--method:kprototypes} and {--categorical}.",
                kind="code-columns",
                columns=listing(codes),
            )
        )
    return warnings


def _standardised(columns: Floats) -> Floats:
    columns = columns / np.maximum(np.abs(columns).max(axis=1, keepdims=True), 1e-300)
    spread = columns.std(axis=1, keepdims=True)
    scores: Floats = (columns - columns.mean(axis=1, keepdims=True)) / np.where(spread, spread, 1)
    return scores


def _near_duplicates(names: list[str], scores: Floats) -> list[str]:
    pairs = np.argwhere(np.triu(_correlations(scores) > _DUPLICATE_CORRELATION, 1))
    # One far row, or two far groups, correlate any columns. Their order shows if they agree.
    return [
        f"{quote(names[a])} with {quote(names[b])}"
        for a, b in pairs[:_MOST_PAIRS]
        if _rank_correlation(scores[a], scores[b]) > _DUPLICATE_RANK_CORRELATION
    ]


def _correlations(scores: Floats) -> Floats:
    """Of each pair of standardised columns, without their signs."""
    products = np.einsum("ir,jr->ij", scores, scores)  # BLAS would start its threads
    return np.asarray(np.abs(products) / scores.shape[1])


def _rank_correlation(*pair: Floats) -> float:
    ranks = np.array([np.searchsorted(np.sort(values), values) for values in pair], np.float64)
    return float(_correlations(_standardised(ranks))[0, 1])


def _codes(names: list[str], columns: Floats, scores: Floats) -> list[str]:
    whole = (columns == np.rint(columns)).all(axis=1) & scores.any(axis=1)
    if not whole.any():
        return []
    # Copies of a row agree on everything, which says nothing about one column.
    signature = np.einsum("i,ir->r", np.sqrt(np.arange(2.0, len(names) + 2)), scores)
    distinct = np.unique(signature, return_index=True)[1]
    np.random.default_rng(0).shuffle(distinct)  # or rows would be alike for being close in time
    distinct = distinct[: _CODE_WORK // (len(names) * int(whole.sum()))]
    rows = np.ascontiguousarray(scores[:, distinct].T, np.float32)

    def is_code(index: int) -> bool:
        is_named_so = not _CODE_WORDS.isdisjoint(name_words(names[index])[-1:])
        counts_rows = bool((np.diff(columns[index]) == 1).all())
        return (
            is_named_so
            or counts_rows
            or _behaves_like_a_code(columns[index, distinct], rows, index)
        )

    return [name for index, name in enumerate(names) if whole[index] and is_code(index)]


def _behaves_like_a_code(values: Floats, rows: Rows, index: int) -> bool:
    """Rows with the same code are alike, while rows with neighbouring codes are unrelated.

    One flight number keeps its route, and the next number flies elsewhere. With an amount, the
    next value is nearly as telling as the same one.
    """
    order = np.argsort(values, kind="stable")
    same = np.diff(values[order]) == 0
    if min(same.sum(), (~same).sum()) < _FEWEST_CODES:
        return False
    steps = np.abs(np.diff(rows[order], axis=0))
    within, between = same @ steps / same.sum(), ~same @ steps / (~same).sum()
    at_random = np.abs(np.diff(rows, axis=0)).mean(axis=0)
    others = (at_random > _NEARLY_CONSTANT) & (np.arange(len(at_random)) != index)
    is_determined = within < _ALIKE * np.minimum(at_random, between)
    return bool(is_determined[others].any() and (between > _UNRELATED * at_random)[others].all())
