"""Forgetting: a row's weight halves with every `half_life` rows that come after it."""

import numpy as np

from streamclust.arrays import Block, Ints
from streamclust.core.summary import Summary

_FADED = 1e-4  # of a fresh row's weight: an entry below it is dropped


def fade_rows(block: Block, now: int, half_life: float) -> Block:
    """The block with its weights as they are at row number `now`."""
    factors = np.exp2((block.numbers - now) / half_life)
    weights = block.weights * factors
    # Under a half-life much shorter than the block, its first rows have faded before they arrive.
    start = int(np.searchsorted(factors, _FADED**2))
    return Block(block.rows[start:], np.maximum(weights[start:], 1e-300), block.numbers[start:])


def fade_entries(entries: Summary, since: int, now: int, half_life: float) -> Ints:
    """Fade the entries in place, and return the positions of those that still matter."""
    remembered_rows = half_life / np.log(2) * -np.expm1(-np.log(2) * (since + 1) / half_life)
    row_weight = entries.weights.sum() / remembered_rows
    factor = np.exp2((since - now) / half_life)
    entries.weights[:] *= factor
    entries.squared_deviations[:] *= factor
    return np.flatnonzero(entries.weights > _FADED * row_weight)
