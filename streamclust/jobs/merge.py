"""Merge: one model from models that were built apart. Their entries join one tree."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamclust.core.summary import Summary, entries_bytes
from streamclust.engine.memory import require_memory
from streamclust.errors import InputError
from streamclust.feedback import listener
from streamclust.jobs.cluster import recluster
from streamclust.jobs.fit import with_notes_renewed
from streamclust.jobs.grown import append_entries
from streamclust.jobs.stored_options import spelled
from streamclust.messages.wording import listing
from streamclust.model.diagnosis import doubts_about_tree
from streamclust.model.ledger import Ledger
from streamclust.model.records import Record
from streamclust.model.state import Learned, State
from streamclust.options import Options
from streamclust.options.declare import flag
from streamclust.options.engine import MATCHING
from streamclust.tree.categorical import CategoryTree
from streamclust.tree.spread import Spread

_MUST_AGREE = ("metric", "p", "scale", "column_weights", "weight", "half_life", "category_weight")


def merge_states(named_states: Iterable[tuple[str, State]], changes: Mapping[str, Any]) -> State:
    """Row numbers run on in the order given. Options and ids are the first model's."""
    options = Options(**changes)
    states = iter(named_states)
    first_name, first = next(states)
    # The first model, the growing tree and its copy, and the next model as it is loaded.
    settings = first.learned.tree.settings
    held = first.held_bytes + entries_bytes(3 * settings.max_entries, settings.width)
    require_memory(options, held + first.held_bytes)

    tree = copy.copy(first.learned.tree)
    tree.fixed_scale = np.zeros_like(tree.fixed_scale)  # the scale is that of all rows
    counts, records = first.learned.counts, first.learned.ledger
    ledger, privacy = Ledger(records), first.privacy
    for name, state in states:
        _check_compatible(first_name, first, name, state)
        require_memory(options, held + state.held_bytes)
        _add_new_records(ledger, name, state.learned.ledger)
        later = state.learned.tree
        entries, spread = _in_column_order(state, first.layout.feature_names)
        if isinstance(tree, CategoryTree) and later.categories:
            entries = tree.adopted(entries, later.categories)
        # Nothing fades here: the models may cover the same time.
        append_entries(tree, entries, spread, threshold=later.threshold, first_row=counts.rows_read)
        counts += state.learned.counts
        records += state.learned.ledger
        privacy |= state.privacy
    tree.clock = counts.rows_read - 1

    for doubt in doubts_about_tree(tree):
        listener().warn(doubt)
    merged = replace(first, learned=Learned(tree, counts, records), privacy=privacy)
    return recluster(with_notes_renewed(merged, first), changes, rescale=True, afresh=True)


def _add_new_records(ledger: Ledger, name: str, records: Sequence[Record]) -> None:
    for record in records:
        if record.rows and ledger.may_have_counted(record):
            raise InputError(
                f"{name} has counted {record.name}, and so has an earlier model in the list. "
                "Merge models of different files, or `ingest` the files into one."
            )
    for record in records:  # only now, since `fit` counts a file as often as it is named
        ledger.add(record)


def _check_compatible(first_name: str, first: State, name: str, state: State) -> None:
    ours, theirs = first.layout.categorical, state.layout.categorical
    if ours != theirs:
        raise InputError(
            f"{name} has categories in {listing(theirs) or 'no column'}, but {first_name} in "
            f"{listing(ours) or 'none'}. Build both with the same --method and --columns."
        )
    ours, theirs = first.layout.feature_names, state.layout.feature_names
    is_ordered = first.options.metric in ("haversine", MATCHING)
    if sorted(ours) != sorted(theirs) or (is_ordered and ours != theirs):
        raise InputError(
            f"{name} has the columns {listing(theirs)}, but {first_name} has {listing(ours)}. "
            "Build both with the same --columns."
        )
    for option in _MUST_AGREE:
        own, other = getattr(first.options, option), getattr(state.options, option)
        if own != other:
            raise InputError(
                f"{name} was built with {flag(option)} {spelled(other)}, but {first_name} with "
                f"{spelled(own)}. Build both alike."
            )
    if state.options.missing != first.options.missing:
        listener().warn(
            f"{name} was built with --missing {state.options.missing}, but {first_name} with "
            f"{first.options.missing}. Rows count as their own model took them, and later ones "
            f"follow --missing {first.options.missing}. Build both alike to treat all rows alike."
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
