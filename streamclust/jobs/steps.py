"""The steps of a fit that read its source, on this machine. `sharded.learn` has their twins."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from streamclust.arrays import Floats, Ints
from streamclust.engine.memory import Plan, plan_memory
from streamclust.engine.scan import Scanner
from streamclust.io.choosing.survey import Tally, survey
from streamclust.io.lookup import fetch_rows
from streamclust.io.source import Source
from streamclust.jobs.cluster import with_clusters
from streamclust.jobs.grown import Grown
from streamclust.model.records import Digests, Wanted, hashing
from streamclust.model.state import State
from streamclust.tree.cftree import CFTree


class Steps:
    def __init__(self, source: Source) -> None:
        self.source = source

    def survey(self, names: Sequence[str]) -> dict[str, Tally]:
        return survey(self.source, names, None)

    def column_means(self, scanner: Scanner) -> Floats:
        return scanner.averaged().result()

    def grow(self, scanner: Scanner, empty: CFTree, whole: Wanted) -> tuple[Grown, Digests]:
        """The tree, and the digest of each input."""
        with hashing(self.source.inputs, whole) as digests:
            counts = scanner.grow(empty)
        return Grown(empty, counts), digests

    def with_clusters(self, state: State, method_bytes: int, scanner: Scanner) -> State:
        """Phase 2, and the passes that refine it."""
        return with_clusters(state, method_bytes, one_pass=scanner.blocks)

    def fetch_rows(self, numbers: Ints, keep: Sequence[str]) -> list[dict[str, Any]]:
        return fetch_rows(self.source, numbers, keep)


def plan_for_tree(scanner: Scanner, tree: CFTree, trees: int = 1) -> Plan:
    """The plan of a scan into a tree whose budget is settled. `trees` are held at once."""
    options = replace(scanner.options, max_entries=tree.settings.max_entries)
    return plan_memory(options, tree.settings.width, scanner.reading_bytes(), trees=trees)
