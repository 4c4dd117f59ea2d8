"""Merge: one model from models that were built apart. Their entries join one tree."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from streamclust.core.summary import Summary, entries_bytes
from streamclust.errors import InputError
from streamclust.feedback import listener
from streamclust.io.conventions import Conventions
from streamclust.io.where import condition_of
from streamclust.messages.message import Message, Option
from streamclust.messages.wording import listing, quote
from streamclust.model.cluster import recluster
from streamclust.model.diagnosis import warn_of_tree, with_missing_note
from streamclust.model.ledger import Ledger
from streamclust.model.records import Record
from streamclust.model.snapshots import reconciled
from streamclust.model.state import Learned, State
from streamclust.model.stored_options import as_typed
from streamclust.model.wild_values import wild_value_warnings
from streamclust.options import Options
from streamclust.options.engine import MATCHING
from streamclust.passes.keep import joined_values
from streamclust.passes.planning import require_memory
from streamclust.tree.screening.tree import ScreenedTree
from streamclust.tree.spread import Spread

_MUST_AGREE = (
    "metric",
    "p",
    "scale",
    "column_weights",
    "weight",
    "half_life",
    "category_weight",
    "missing_value",
    "where",
)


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
    counts, records, kept = first.learned.counts, first.learned.ledger, first.learned.kept
    ledger, privacy, tables = Ledger(records), first.privacy, first.tables
    conventions = Conventions()
    conventions.follow(first.learned.conventions, first_name)
    for name, state in states:
        _check_compatible(first_name, first, name, state)
        require_memory(options, held + state.held_bytes)
        _add_new_records(ledger, name, state.learned.ledger)
        conventions.follow(state.learned.conventions, name)
        # Nothing fades here: the models may cover the same time.
        tree.absorb(_in_column_order(state, first.layout.feature_names), counts.rows_read)
        tree.buffer.rows_passed += state.learned.tree.buffer.rows_passed
        kept = joined_values(tree, kept, state.learned.kept, counts.rows_read)
        counts += state.learned.counts
        records += state.learned.ledger
        privacy |= state.privacy
        tables += state.tables
    tree.clock = counts.rows_read - 1

    warn_of_tree(tree)
    records, tables = reconciled(records, tables)
    learned = Learned(tree, counts, records, conventions.found, kept)
    merged = replace(first, learned=learned, privacy=privacy, tables=tables)
    for warning in wild_value_warnings(merged):
        listener().warn(warning)
    return recluster(with_missing_note(merged), changes, rescale=True, afresh=True)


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
    message = partial(Message, name=name, first=first_name)
    ours, theirs = first.layout.categorical, state.layout.categorical
    if ours != theirs:
        raise InputError(
            message(
                "{name} has categories in {theirs}, but {first} in {ours}. Build both with the "
                "same {--method} and {--columns}.",
                theirs=listing(theirs) or "no column",
                ours=listing(ours) or "none",
            )
        )
    ours, theirs = first.layout.feature_names, state.layout.feature_names
    is_ordered = first.options.metric in ("haversine", MATCHING)
    if sorted(ours) != sorted(theirs) or (is_ordered and ours != theirs):
        raise InputError(
            message(
                "{name} has the columns {theirs}, but {first} has {ours}. Build both with the "
                "same {--columns}.",
                theirs=listing(theirs),
                ours=listing(ours),
            )
        )
    figures = (
        {replace(own, codes=()) for own in each.layout.transforms} for each in (first, state)
    )
    if differing := set.symmetric_difference(*figures):
        text = (
            "{name} and {first} transform {column} differently. Ranks, and logarithms of small "
            "amounts, are fitted to each model's own data, so `ingest` the files into one model."
        )
        raise InputError(message(text, column=quote(min(own.column for own in differing))))
    for option in _MUST_AGREE:
        own, other = getattr(first.options, option), getattr(state.options, option)
        if condition_of(own) != condition_of(other) if option == "where" else own != other:
            text = "{name} was built with {other}, but {first} with {own}. Build both alike."
            raise InputError(
                message(text, other=Option(option, as_typed(other)), own=as_typed(own))
            )
    if state.options.missing != first.options.missing:
        listener().warn(
            message(
                "{name} was built with {--missing:{other}}, but {first} with {own}. Rows count as "
                "their own model took them, and later ones follow {--missing:{own}}. Build both "
                "alike to treat all rows alike.",
                kind="missing-differs",
                other=state.options.missing,
                own=first.options.missing,
            )
        )


def _in_column_order(state: State, names: list[str]) -> ScreenedTree:
    """Its tree, as far as `absorb` needs it."""
    if state.layout.feature_names == names:
        return state.learned.tree
    positions = {name: index for index, name in enumerate(state.layout.feature_names)}
    order, tree = [positions[name] for name in names], copy.copy(state.learned.tree)
    entries, wild, spread = (
        [array.take(order, axis=1) if array.ndim == 2 else array for array in arrays]
        for arrays in (tree.entries, tree.wild, tree.spread)
    )
    tree.entries, tree.wild = Summary._make(entries), Summary._make(wild)
    tree.spread, tree.screen = Spread._make(spread), tree.screen and tree.screen.reordered(order)
    return tree
