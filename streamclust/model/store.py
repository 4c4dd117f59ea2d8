"""A model's state as named arrays and a JSON header, and back. docs/model-format.md lists them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamclust.arrays import Block
from streamclust.core.categories import Categories
from streamclust.core.clustering import Clustering
from streamclust.core.filtered import FilteredClustering
from streamclust.core.summary import Summary
from streamclust.engine.scan import Counts
from streamclust.io.layout import Layout
from streamclust.io.outputs import PathLike, real_path
from streamclust.io.privacy import privacy_of
from streamclust.messages.message import Message
from streamclust.model.container import Arrays, read_container, read_header, write_container
from streamclust.model.formats import format_1
from streamclust.model.ids import Identified
from streamclust.model.records import Record
from streamclust.model.state import Learned, State
from streamclust.options import STORED_OPTIONS, TEXT_OPTIONS, Options
from streamclust.options.candidates import Candidates
from streamclust.selection.choice import Choice
from streamclust.tree.categorical import CategoryTree
from streamclust.tree.cftree import CFTree
from streamclust.tree.settings import TreeSettings
from streamclust.tree.spread import Spread


def save_state(state: State, path: PathLike) -> None:
    arrays: Arrays = {} if state.fill is None else {"fill": state.fill}
    options = state.options.values_of(STORED_OPTIONS + TEXT_OPTIONS)
    if isinstance(options["n_clusters"], Candidates):  # a first ingest that has yet to choose
        options["n_clusters"] = repr(options["n_clusters"])
    header = {
        "options": options,
        "layout": state.layout.to_json(),
        "learned": _pack_learned(state.learned, "", arrays),
        "clusters": state.clusters and _pack_clusters(state.clusters, arrays),
        "choice": state.choice and state.choice.to_dict(),
        "medoid_values": state.medoid_values,
        "notes": state.notes,
        "warnings": state.warnings,
        "ingesting": state.ingesting,
        "partial": state.partial and _pack_learned(state.partial, "partial.", arrays),
        "copies": dict(sorted(state.copies.items())),
    }
    write_container(path, header, arrays, state.privacy)


def load_ledger(path: PathLike) -> list[Record]:
    """With the file that an unfinished ingest was in."""
    header = _current(*read_header(path))
    return [Record(**record) for record in (header["partial"] or header["learned"])["ledger"]]


def load_state(path: PathLike) -> State:
    version, header, arrays = read_container(path)
    header = _current(version, header)
    return State(
        options=Options(**header["options"]),
        layout=Layout.from_json(header["layout"]),
        fill=np.array(arrays["fill"]) if "fill" in arrays else None,
        learned=_unpack_learned(header["learned"], "", arrays),
        clusters=header["clusters"] and _unpack_clusters(header["clusters"], arrays),
        choice=Choice.from_dict(header["choice"]) if header["choice"] else None,
        medoid_values={int(row): values for row, values in header["medoid_values"].items()},
        notes=tuple(map(Message.of, header["notes"])),
        warnings=tuple(map(Message.of, header["warnings"])),
        ingesting=header["ingesting"],
        partial=header["partial"] and _unpack_learned(header["partial"], "partial.", arrays),
        copies=header["copies"],
        privacy=privacy_of([real_path(path)]),
    )


def _current(version: int, header: dict[str, Any]) -> dict[str, Any]:
    return format_1.upgraded(header) if version == 1 else header


def _pack_learned(learned: Learned, prefix: str, arrays: Arrays) -> dict[str, Any]:
    tree = learned.tree
    groups = {
        "entries": tree.entries._asdict(),
        "parents": {str(depth): parents for depth, parents in enumerate(tree.parents)},
        "spread": tree.spread._asdict(),
        "scale": {"factors": tree.scale, "fixed": tree.fixed_scale},
        "pending": tree.buffer.pending._asdict(),
    }
    for group, members in groups.items():
        arrays.update({f"{prefix}{group}.{name}": array for name, array in members.items()})
    return {
        "settings": _renamed(dataclasses.asdict(tree.settings), "column_weights", "stretch"),
        "categories": tree.categories and dataclasses.asdict(tree.categories),
        "threshold": tree.threshold,
        "clock": tree.clock,
        "rows_passed": tree.buffer.rows_passed,
        "counts": dataclasses.asdict(learned.counts),
        "ledger": [vars(record) for record in learned.ledger],
    }


def _unpack_learned(header: Mapping[str, Any], prefix: str, arrays: Arrays) -> Learned:
    settings = TreeSettings(
        **_with_tuples(_renamed(header["settings"], "stretch", "column_weights"))
    )
    known = header["categories"]
    tree = CategoryTree(settings, Categories.from_json(known)) if known else CFTree(settings)
    tree.threshold = header["threshold"]
    tree.clock = header["clock"]
    tree.spread = Spread(**_copied(_group(arrays, f"{prefix}spread")))
    tree.fixed_scale = np.array(arrays[f"{prefix}scale.fixed"])
    tree.buffer.rows_passed = header["rows_passed"]
    tree.buffer.hold(Block(**_group(arrays, f"{prefix}pending")))
    parents = list(_group(arrays, f"{prefix}parents").values())
    tree.restore(Summary(**_group(arrays, f"{prefix}entries")), parents)
    ledger = tuple(Record(**record) for record in header["ledger"])
    return Learned(tree, Counts(**header["counts"]), ledger)


def _pack_clusters(clusters: Identified, arrays: Arrays) -> dict[str, Any]:
    header = {}
    for name, value in {**vars(clusters.clustering), **vars(clusters)}.items():
        if isinstance(value, np.ndarray):
            arrays[f"clusters.{name}"] = value
        elif name != "clustering":
            header[name] = value
    return header


def _unpack_clusters(header: Mapping[str, Any], arrays: Arrays) -> Identified:
    fields = {**_with_tuples(header), **_copied(_group(arrays, "clusters"))}
    own = {name: fields.pop(name) for name in ("ids", "next_id", "squared_reaches", "scale")}
    kind = FilteredClustering if "entry_points" in fields else Clustering
    return Identified(kind(**fields), **own)


def _group(arrays: Arrays, group: str) -> Arrays:
    dotted = group + "."
    return {name.removeprefix(dotted): arrays[name] for name in arrays if name.startswith(dotted)}


def _copied(arrays: Arrays) -> Arrays:
    """Arrays of their own, which do not keep the whole file in memory."""
    return {name: np.array(array) for name, array in arrays.items()}


def _renamed(header: Mapping[str, Any], old: str, new: str) -> dict[str, Any]:
    return {new if name == old else name: value for name, value in header.items()}


def _with_tuples(header: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: tuple(value) if isinstance(value, list) else value for name, value in header.items()
    }
