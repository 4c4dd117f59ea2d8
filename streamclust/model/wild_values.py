"""What a model says of the wild values that it has found."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamclust.core.fences import Fences
from streamclust.messages.message import Message, Option
from streamclust.messages.wording import counted, quote
from streamclust.model.state import State
from streamclust.tree.screening.rule import GROUP

_MOST_NAMED = 5


def wild_values(state: State) -> list[dict[str, Any]]:
    """For each column that has any: its codes, and how many stray values."""
    screen, codes = state.learned.tree.screen, _found_codes(state)
    counts = screen.stray_counts.items() if screen else ()
    strays = {_cell(state, dimension, 0)[0]: count for dimension, count in counts}
    return [
        {
            "column": name,
            "codes": [code for own, code in codes if own == name],
            "strays": strays.get(name, 0),
        }
        for name in (state.layout.own_names if strays or codes else ())
        if name in strays or name in dict(codes)
    ]


def wild_value_warnings(state: State, before: State | None = None) -> Iterator[Message]:
    """Of the codes and the stray rows that the state `before` did not have."""
    as_they_are = Option("scale", state.options.scale)
    known = _found_codes(before) if before and before.clusters else []
    if codes := [code for code in _found_codes(state) if code not in known]:
        yield Message(
            "Taking {codes} for missing, as a value that is repeated far beyond all others is "
            "usually a code. {option} takes every value as it is.",
            kind="missing-code",
            codes=_listed(
                [f"{_shown(state, name, code)} in {quote(name)}" for name, code in codes]
            ),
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


def far_group_notes(state: State) -> Iterator[Message]:
    """Errors of one kind, such as readings in another unit, can pass for a group."""
    screen = state.learned.tree.screen
    groups = []
    for dimension, (bins, kinds, _) in screen.verdicts.items() if screen else ():
        if len(own := np.flatnonzero(kinds == GROUP)):
            name, value = _cell(state, dimension, bins.lows[own[0]])
            count, shown = bins.counts[own].sum(), _shown(state, name, value, 6)
            groups.append(f"{count:,.0f} from {shown} in {quote(name)}")
    if groups:
        text = (
            "Some values lie close together, far beyond the rest of their column: {groups}. Their "
            "rows are clustered as a real group. If they are errors, leave them out with {--where}."
        )
        yield Message(text, kind="far-group", groups=_listed(groups))


def _found_codes(state: State) -> list[tuple[str, float]]:
    named = state.options.missing_value
    given = state.encoder.codes_for(named)
    found = [code for code in (*state.codes, *state.encoder.fences.codes) if code not in given]
    return [_cell(state, *code) for code in found] + [
        (own.column, code)
        for own in state.layout.transforms
        for code in own.codes
        if not own.is_time and (own.column, code) not in named and (None, code) not in named
    ]


def _cell(state: State, dimension: int, value: float) -> tuple[str, float]:
    """The name of a dimension that is no part of a circle, and a value in the user's unit."""
    feature = next(own for own in state.layout.features if own.dimension == dimension)
    own = feature.transform.inverse(np.array([[value]]))[0] if feature.transform else value
    return feature.name, float(own)


def _shown(state: State, name: str, value: float, digits: int = 10) -> str:
    feature = next(own for own in state.layout.features if own.name == name)
    return feature.text(value) or f"{value:.{digits}g}"


def _count_strays(state: State) -> int:
    screen = state.learned.tree.screen
    return sum(screen.stray_counts.values()) if screen else 0


def _examples(state: State, first_row: int) -> str:
    """One row for each column, and then the first of the others."""
    tree = state.learned.tree
    entries = tree.wild.take(np.argsort(tree.wild.row_numbers))
    entries = entries.take(entries.row_numbers >= first_row)
    cells = []
    for dimension, ends in tree.fences.ends.items():
        codes = tuple(code for code in tree.fences.codes if code[0] == dimension)
        own = Fences(codes, {dimension: ends}).are_strays(entries.exemplars)
        cells += [(turn, entry, dimension) for turn, entry in enumerate(np.flatnonzero(own))]
    texts = []
    for _, entry, dimension in sorted(cells)[:_MOST_NAMED]:
        name, value = _cell(state, dimension, entries.exemplars[entry, dimension])
        row, shown = entries.row_numbers[entry], _shown(state, name, value, 6)
        texts.append(f"row {row:,} has {shown} in {quote(name)}")
    return f": {', '.join(texts)}" if texts else ""


def _listed(texts: Sequence[str]) -> str:
    more = f" and {len(texts) - _MOST_NAMED:,} more" if len(texts) > _MOST_NAMED else ""
    return ", ".join(texts[:_MOST_NAMED]) + more
