"""Merge: one model from models that were built apart. Their entries join one tree."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from streamclust.engine.diagnosis import doubts_about_tree
from streamclust.engine.memory import entries_bytes, require_memory
from streamclust.errors import InputError
from streamclust.feedback import listener
from streamclust.jobs.cluster import recluster
from streamclust.jobs.fit import with_notes_renewed
from streamclust.model.ledger import Ledger
from streamclust.model.state import Learned, State
from streamclust.options import Options
from streamclust.options.declare import flag
from streamclust.summary import Summary
from streamclust.tree.categorical import CategoryTree
from streamclust.tree.spread import Spread
from streamclust.wording import listing

_MUST_AGREE = ("metric", "p", "scale", "column_weights", "weight", "half_life", "category_weight")


def merge_states(named_states: Iterable[tuple[str, State]], changes: Mapping[str, Any]) -> State:
    """Row numbers run on in the order given. Options and ids are the first model's."""
    states, options = iter(named_states), Options(memory=changes.get("memory", Options.memory))
    first_name, first = next(states)
    # The first model, the growing tree and its copy, and the next model as it is loaded.
    budget, width = first.learned.tree.settings.max_entries, first.learned.tree.settings.width
    held = first.held_bytes + entries_bytes(3 * budget, width)
    require_memory(options, held + first.held_bytes)
    tree, counts, records = (
        copy.copy(first.learned.tree),
        first.learned.counts,
        first.learned.ledger,
    )
    tree.fixed_scale = np.zeros_like(tree.fixed_scale)  # the scale is that of all rows
    ledger = Ledger(records)
    for name, state in states:
        _check_compatible(first_name, first, name, state)
        require_memory(options, held + state.held_bytes)
        for record in state.learned.ledger:
            if record.rows and ledger.with_contents_of(record):
                raise InputError(
                    f"{name} has counted {record.name}, and so has an earlier model in the list. "
                    "Merge models of different files, or `ingest` the files into one."
                )
        for record in state.learned.ledger:
            ledger.add(record)
        entries, spread = _in_column_order(state, first.layout.feature_names)
        if isinstance(tree, CategoryTree) and (theirs := state.learned.tree.categories):
            entries = tree.adopted(entries, theirs)
        entries = entries._replace(row_numbers=entries.row_numbers + counts.rows_read)
        if tree.threshold is not None:
            tree.threshold = max(tree.threshold, state.learned.tree.threshold or 0)
        tree.absorb(entries, spread)
        counts, records = counts + state.learned.counts, records + state.learned.ledger
    tree.clock = counts.rows_read - 1
    for doubt in doubts_about_tree(tree):
        listener().warn(doubt)
    merged = with_notes_renewed(replace(first, learned=Learned(tree, counts, records)), first)
    return recluster(merged, changes, rescale=True, afresh=True)


def _check_compatible(first_name: str, first: State, name: str, state: State) -> None:
    ours, theirs = first.layout.feature_names, state.layout.feature_names
    if (own_names := first.layout.categorical) != (other_names := state.layout.categorical):
        raise InputError(
            f"{name} has categories in {listing(other_names) or 'no column'}, but {first_name} in "
            f"{listing(own_names) or 'none'}. Build both with the same --method and --columns."
        )
    is_ordered = first.options.metric in ("haversine", "matching")
    if sorted(ours) != sorted(theirs) or (is_ordered and ours != theirs):
        raise InputError(
            f"{name} has the columns {listing(theirs)}, but {first_name} has {listing(ours)}. "
            "Build both with the same --columns."
        )
    for option in _MUST_AGREE:
        own, other = getattr(first.options, option), getattr(state.options, option)
        if own != other:
            raise InputError(
                f"{name} was built with {flag(option)} {other}, but {first_name} with {own}. "
                "Build both alike."
            )


def _in_column_order(state: State, names: list[str]) -> tuple[Summary, Spread]:
    tree = state.learned.tree
    if state.layout.feature_names == names:
        return tree.entries, tree.spread
    places = {name: place for place, name in enumerate(state.layout.feature_names)}
    order = [places[name] for name in names]
    entries, spread = (
        [array.take(order, axis=1) if array.ndim == 2 else array for array in arrays]
        for arrays in (tree.entries, tree.spread)
    )
    return Summary._make(entries), Spread._make(spread)
