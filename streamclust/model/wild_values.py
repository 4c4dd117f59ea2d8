"""What a model says of the wild values that it has found."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamclust.core.fences import Fences
from streamclust.messages.message import Message, Option
from streamclust.messages.wording import counted, quote
from streamclust.model.state import State

_MOST_NAMED = 5


def wild_values(state: State) -> list[dict[str, Any]]:
    """For each column that has any: its codes, and how many stray values."""
    screen, names = state.learned.tree.screen, state.layout.feature_names
    strays, codes = screen.stray_counts if screen else {}, _found_codes(state)
    return [
        {
            "column": names[dimension],
            "codes": [code for own, code in codes if own == dimension],
            "strays": strays.get(dimension, 0),
        }
        for dimension in sorted({*strays, *(own for own, _ in codes)})
    ]


def wild_value_warnings(state: State, before: State | None = None) -> Iterator[Message]:
    """Of the codes and the stray rows that the state `before` did not have."""
    names, as_they_are = state.layout.feature_names, Option("scale", state.options.scale)
    known = _found_codes(before) if before and before.clusters else []
    if codes := [code for code in _found_codes(state) if code not in known]:
        yield Message(
            "Taking {codes} for missing, as a value that is repeated far beyond all others is "
            "usually a code. {option} takes every value as it is.",
            kind="missing-code",
            codes=_listed([f"{code:.10g} in {quote(names[at])}" for at, code in codes]),
            option=as_they_are,
        )
    if (count := _count_strays(state) - (_count_strays(before) if before else 0)) > 0:
        yield Message(
            "Found {values} far beyond the rest of a column{examples}. Such rows are noise, and "
            "`outliers` lists them first. {option} takes every value as it is.",
            kind="stray-rows",
            values=counted(count, "value"),
            examples=_examples(state, before.learned.counts.rows_read if before else 0),
            option=as_they_are,
        )


def _found_codes(state: State) -> list[tuple[int, float]]:
    given = state.encoder.codes_for(state.options.missing_value)
    return [code for code in (*state.codes, *state.encoder.fences.codes) if code not in given]


def _count_strays(state: State) -> int:
    screen = state.learned.tree.screen
    return sum(screen.stray_counts.values()) if screen else 0


def _examples(state: State, first_row: int) -> str:
    """One row for each column, and then the first of the others."""
    tree, names = state.learned.tree, state.layout.feature_names
    entries = tree.wild.take(np.argsort(tree.wild.row_numbers))
    entries = entries.take(entries.row_numbers >= first_row)
    cells = []
    for dimension, ends in tree.fences.ends.items():
        codes = tuple(code for code in tree.fences.codes if code[0] == dimension)
        own = Fences(codes, {dimension: ends}).are_strays(entries.exemplars)
        cells += [(turn, entry, dimension) for turn, entry in enumerate(np.flatnonzero(own))]
    texts = [
        f"row {entries.row_numbers[entry]:,} has {entries.exemplars[entry, at]:g} in "
        + quote(names[at])
        for _, entry, at in sorted(cells)[:_MOST_NAMED]
    ]
    return f": {', '.join(texts)}" if texts else ""


def _listed(texts: Sequence[str]) -> str:
    more = f" and {len(texts) - _MOST_NAMED:,} more" if len(texts) > _MOST_NAMED else ""
    return ", ".join(texts[:_MOST_NAMED]) + more
