"""Columns that are numbers, and so are used, but that probably distort the clusters."""

import re

import numpy as np

from streamclust.arrays import Floats, Rows
from streamclust.wording import listing, quote

_FEWEST_ROWS = 50
_MOST_COLUMNS = 128  # among more, no pair or single column weighs much
_DUPLICATE_CORRELATION = 0.998
_FEWEST_CODES = 30
_CODE_WORK = 1 << 20  # values compared in the search for codes: some 20 ms
_CODE_WORDS = {"code", "zip", "zipcode", "postcode", "fips", "phone", "key", "sk", "sku", "no"}


def suspect_columns(sample: dict[str, Floats], look_for_codes: bool) -> list[str]:
    """Warnings about columns, given their first values."""
    if not 1 < len(sample) <= _MOST_COLUMNS:
        return []
    names, columns = list(sample), np.array(list(sample.values()))
    columns = columns[:, np.isfinite(columns).all(axis=0)]
    if columns.shape[1] < _FEWEST_ROWS:
        return []
    scores = _standardised(columns)
    warnings = []
    if pairs := _near_duplicates(names, scores):
        more = f" and {len(pairs) - 4:,} more pairs" if len(pairs) > 4 else ""
        warnings.append(
            f"Nearly the same in the first rows, so they count double: {', '.join(pairs[:4])}"
            f"{more}. Drop one of a pair with --exclude."
        )
    if look_for_codes and (codes := _codes(names, columns, scores)):
        warnings.append(
            f"These whole numbers look like codes, not amounts: {listing(codes)}. "
            "If they are, drop them with --exclude."
        )
    return warnings


def name_words(name: str) -> list[str]:
    """The words of user_id, userID or "User Id", in lower case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _standardised(columns: Floats) -> Floats:
    columns = columns / np.maximum(np.abs(columns).max(axis=1, keepdims=True), 1e-300)
    spread = columns.std(axis=1, keepdims=True)
    scores: Floats = (columns - columns.mean(axis=1, keepdims=True)) / np.where(spread, spread, 1)
    return scores


def _near_duplicates(names: list[str], scores: Floats) -> list[str]:
    def alike(values: Floats) -> Floats:
        products = np.einsum("ir,jr->ij", values, values)  # BLAS would start its threads
        return np.asarray(np.abs(products) / values.shape[1])

    pairs = np.argwhere(np.triu(alike(scores) > _DUPLICATE_CORRELATION, 1))
    # One far row, or two far groups, correlate any columns. Their order shows if they agree.
    return [
        f"{quote(names[a])} with {quote(names[b])}"
        for a, b in pairs[:100]
        if alike(_standardised(np.array([_ranks(scores[a]), _ranks(scores[b])])))[0, 1] > 0.99
    ]


def _ranks(values: Floats) -> Floats:
    return np.asarray(np.searchsorted(np.sort(values), values), np.float64)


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
    return [
        name
        for place, name in enumerate(names)
        if whole[place]
        and (
            _CODE_WORDS.intersection(name_words(name)[-1:])
            or (np.diff(columns[place]) == 1).all()
            or _names_things(columns[place, distinct], rows, place)
        )
    ]


def _names_things(values: Floats, rows: Rows, place: int) -> bool:
    """Rows with the same code are alike, while rows with neighbouring codes are strangers.

    One flight number keeps its route, and the next number flies elsewhere. With an amount, the
    next value is nearly as telling as the same one.
    """
    order = np.argsort(values, kind="stable")
    same = np.diff(values[order]) == 0
    if min(same.sum(), (~same).sum()) < _FEWEST_CODES:
        return False
    steps = np.abs(np.diff(rows[order], axis=0))
    within, between = same @ steps / same.sum(), ~same @ steps / (~same).sum()
    strangers = np.abs(np.diff(rows, axis=0)).mean(axis=0)
    others = (strangers > 0.5) & (np.arange(len(strangers)) != place)  # not nearly constant
    is_told = within < 0.4 * np.minimum(strangers, between)
    return bool(is_told[others].any() and (between > 0.5 * strangers)[others].all())
