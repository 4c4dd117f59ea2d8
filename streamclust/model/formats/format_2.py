"""Format 2: a model's state as a JSON header and named arrays, and back.

It has the fields of format 1, and those that are added here. A field is stored only if a format
names it, so renaming an attribute takes no more than a line in `_ATTRIBUTES`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streamclust.arrays import Block
from streamclust.core.categories import Categories
from streamclust.core.clustering import Clustering
from streamclust.core.filtered import FilteredClustering
from streamclust.core.overflow import Overflow
from streamclust.core.summary import Summary
from streamclust.core.transforms import Transform
from streamclust.encoding.batches import Counts
from streamclust.io.conventions import Convention
from streamclust.io.files import Snapshot
from streamclust.io.layout import Layout
from streamclust.messages.message import Message, Option
from streamclust.model.container import Arrays
from streamclust.model.formats import format_1
from streamclust.model.formats.format_1 import (
    CATEGORIES,
    CHOICE,
    CLUSTERING,
    ENTRIES,
    IDS,
    OUTLIER_REMOVAL,
    PENDING,
    SPREAD,
    Header,
)
from streamclust.model.formats.format_2_screen import pack_screen, unpack_screen
from streamclust.model.ids import Identified
from streamclust.model.records import Record
from streamclust.model.state import Learned, State
from streamclust.options import Options
from streamclust.options.candidates import Candidates
from streamclust.passes.keep import Values
from streamclust.selection.choice import Choice, Scores
from streamclust.tree.categorical import CategoryTree
from streamclust.tree.screening.tree import ScreenedTree
from streamclust.tree.settings import TreeSettings
from streamclust.tree.spread import Spread

OPTIONS = (*format_1.OPTIONS, "missing_value", "transform", "where")
COUNTS = (*format_1.COUNTS, "rows_filtered")
LAYOUT = (*format_1.LAYOUT, "transforms", "where", "zones")
TRANSFORM = ("column", "kind", "is_time", "zone", "ticks", "unit", "knots", "ranks", "codes")
SCORES = (*format_1.SCORES, "stability")
SETTINGS = (*format_1.SETTINGS, "circles")
RECORD = (
    *format_1.RECORD,
    *("head", "content", "length", "partitions", "table", "member", "deletes", "ingested"),
)

_ATTRIBUTES = {"stretch": "column_weights"}  # today's name of a stored field, if it has another
_SAID = ("notes", "warnings")


class UnknownFieldError(Exception):
    pass


def packed(state: State) -> tuple[Header, Arrays]:
    arrays: Arrays = {} if state.fill is None else {"fill": state.fill}
    choice = state.choice and _stored(state.choice, CHOICE)
    if choice:
        choice["scores"] = [_stored(scores, SCORES) for scores in choice["scores"]]
    header = {
        "options": _stored(state.options, OPTIONS),
        "layout": _stored(state.layout, LAYOUT),
        "learned": _pack_learned(state.learned, "", arrays),
        "codes": state.codes,
        "clusters": state.clusters and _pack_clusters(state.clusters, arrays),
        "choice": choice,
        "medoid_values": _by_row(state.medoid_values),
        **_stored(state, _SAID),
        "messages": {
            key: [{"kind": said.kind, "parts": said.parts} for said in getattr(state, key)]
            for key in _SAID
        },
        "ingesting": state.ingesting,
        "partial": state.partial and _pack_learned(state.partial, "partial.", arrays),
        "copies": dict(sorted(state.copies.items())),
        "tables": {
            table.id: {"name": table.name, "live_files": sorted(table.live_files)}
            for table in sorted(state.tables, key=lambda table: table.id)
        },
    }
    return header, arrays


def unpacked(header: Header, arrays: Arrays) -> State:
    notes, warnings = (tuple(map(_message, header["messages"][key])) for key in _SAID)
    layout = _loaded(header["layout"], LAYOUT)
    layout |= {key: list(map(Message.of, layout[key])) for key in _SAID}
    transforms = (_frozen(_loaded(own, TRANSFORM)) for own in layout.get("transforms", ()))
    layout["transforms"] = tuple(Transform(**own) for own in transforms)
    return State(
        options=Options(**_loaded(header["options"], OPTIONS)),
        layout=Layout(**layout),
        fill=np.array(arrays["fill"]) if "fill" in arrays else None,
        learned=_unpack_learned(header["learned"], "", arrays),
        codes=tuple(map(tuple, header["codes"])),
        clusters=header["clusters"] and _unpack_clusters(header["clusters"], arrays),
        choice=header["choice"] and _unpack_choice(header["choice"]),
        medoid_values=_by_row(header["medoid_values"]),
        notes=notes,
        warnings=warnings,
        ingesting=header["ingesting"],
        partial=header["partial"] and _unpack_learned(header["partial"], "partial.", arrays),
        copies=header["copies"],
        tables=tuple(
            Snapshot(table_id, table["name"], frozenset(table["live_files"]))
            for table_id, table in header["tables"].items()
        ),
    )


def unpacked_ledger(learned: Header) -> tuple[Record, ...]:
    return tuple(Record(**_loaded(record, RECORD)) for record in learned["ledger"])


def _pack_learned(learned: Learned, prefix: str, arrays: Arrays) -> Header:
    tree = learned.tree
    groups = {
        "entries": _stored(tree.entries, ENTRIES),
        "parents": {str(depth): parents for depth, parents in enumerate(tree.parents)},
        "spread": _stored(tree.spread, SPREAD),
        "scale": {"factors": tree.scale, "fixed": tree.fixed_scale},
        "pending": _stored(tree.buffer.pending, PENDING),
    }
    screen = None
    if tree.screen:
        screen, groups["screen"] = pack_screen(tree.screen)
        groups["wild"] = _stored(tree.wild, ENTRIES)
    for group, members in groups.items():
        arrays.update({f"{prefix}{group}.{name}": array for name, array in members.items()})
    return {
        "settings": _stored(tree.settings, SETTINGS),
        "categories": tree.categories and _stored(tree.categories, CATEGORIES),
        "overflow": _pack_overflow(tree.overflow) if isinstance(tree, CategoryTree) else None,
        "screen": screen,
        "threshold": tree.threshold,
        "clock": tree.clock,
        "rows_passed": tree.buffer.rows_passed,
        "counts": _stored(learned.counts, COUNTS),
        "ledger": [_stored(record, RECORD) for record in learned.ledger],
        "conventions": sorted(learned.conventions),
        "kept": _by_row(learned.kept),
    }


def _unpack_learned(header: Header, prefix: str, arrays: Arrays) -> Learned:
    def group(name: str, fields: Sequence[str]) -> dict[str, Any]:
        return _loaded(_group(arrays, prefix + name), fields)

    settings = TreeSettings(**_frozen(_loaded(header["settings"], SETTINGS)))
    if known := header["categories"]:
        categories = Categories(**_frozen(_loaded(known, CATEGORIES)))
        tree: ScreenedTree = CategoryTree(
            settings, categories, None, _unpack_overflow(header["overflow"])
        )
    else:
        tree = ScreenedTree(settings)
    if header["screen"]:
        tree.screen = unpack_screen(header["screen"], _group(arrays, f"{prefix}screen"))
        tree.wild = Summary(**_frozen(group("wild", ENTRIES)))
    tree.threshold, tree.clock = header["threshold"], header["clock"]
    tree.spread = Spread(**_frozen(group("spread", SPREAD)))
    tree.fixed_scale = np.array(arrays[f"{prefix}scale.fixed"])
    tree.buffer.rows_passed = header["rows_passed"]
    tree.buffer.hold(Block(**group("pending", PENDING)))
    parents = list(_group(arrays, f"{prefix}parents").values())
    tree.restore(Summary(**group("entries", ENTRIES)), parents)
    counts = Counts(**_loaded(header["counts"], COUNTS))
    conventions = frozenset(map(Convention._make, header["conventions"]))
    return Learned(tree, counts, unpacked_ledger(header), conventions, _by_row(header["kept"]))


def _pack_overflow(overflow: Overflow) -> Header:
    return {
        "waiting": [[column, list(codes)] for column, codes in overflow.waiting.items()],
        "missed": [[*key, weight] for key, weight in overflow.missed.items()],
    }


def _unpack_overflow(header: Header) -> Overflow:
    return Overflow(
        {column: {v: ~at for at, v in enumerate(values)} for column, values in header["waiting"]},
        {(column, value): weight for column, value, weight in header["missed"]},
    )


def _pack_clusters(clusters: Identified, arrays: Arrays) -> Header:
    names = CLUSTERING + (
        OUTLIER_REMOVAL if isinstance(clusters.clustering, FilteredClustering) else ()
    )
    fields = _stored(clusters.clustering, names) | _stored(clusters, IDS)
    own = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    arrays.update({f"clusters.{name}": array for name, array in own.items()})
    header = {name: value for name, value in fields.items() if name not in own}
    return header | {"names": sorted(clusters.names.items())}


def _unpack_clusters(header: Header, arrays: Arrays) -> Identified:
    stored = _frozen(header | _group(arrays, "clusters"))
    ids = _loaded({name: stored.pop(name) for name in IDS}, IDS)
    names = dict(stored.pop("names", ()))
    fields = _loaded(stored, CLUSTERING + OUTLIER_REMOVAL)
    fields["warnings"] = tuple(map(Message.of, fields["warnings"]))
    kind = FilteredClustering if OUTLIER_REMOVAL[0] in stored else Clustering
    return Identified(kind(**fields), **ids, names=names)


def _unpack_choice(header: Header) -> Choice:
    scores = tuple(Scores(**_frozen(_loaded(row, SCORES))) for row in header["scores"])
    return Choice(**_loaded(header | {"scores": scores}, CHOICE))


def _by_row(values: Mapping[Any, dict[str, Any]]) -> Values:
    """In the order of the row numbers, which JSON holds as text."""
    return {int(row): values[row] for row in sorted(values, key=int)}


def _message(stored: Header) -> Message:
    parts = (part if isinstance(part, str) else Option(*part) for part in stored["parts"])
    return Message.of(parts, stored["kind"])


def _stored(value: Any, names: Sequence[str]) -> dict[str, Any]:
    return {name: _as_json(getattr(value, _ATTRIBUTES.get(name, name))) for name in names}


def _as_json(value: Any) -> Any:
    if isinstance(value, Candidates):  # of a first ingest that has yet to choose
        return str(value)
    if isinstance(value, list | tuple) and value and isinstance(value[0], Message):
        return [message.text(with_flags=True) for message in value]
    if isinstance(value, tuple) and value and isinstance(value[0], Transform):
        return [_stored(transform, TRANSFORM) for transform in value]
    return value


def _loaded(stored: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    if unknown := stored.keys() - names:
        raise UnknownFieldError(min(unknown))
    return {_ATTRIBUTES.get(name, name): value for name, value in stored.items()}


def _frozen(fields: Mapping[str, Any]) -> dict[str, Any]:
    """With tuples for lists, and with arrays that do not keep the whole file in memory."""

    def own(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(own, value))
        return np.array(value) if isinstance(value, np.ndarray) else value

    return {name: own(value) for name, value in fields.items()}


def _group(arrays: Arrays, group: str) -> Arrays:
    dotted = group + "."
    return {name.removeprefix(dotted): arrays[name] for name in arrays if name.startswith(dotted)}
