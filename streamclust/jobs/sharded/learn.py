"""Grow a tree on each shard, and merge them in the order of the rows.

A shard numbers its rows from 0 and routes them by its own scale. A merge adds the rows before it
to the numbers and joins the columns' spreads, so both are exact in the end.
"""

import bisect
import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from streamclust.arrays import Floats, Ints
from streamclust.core.summary import entries_bytes
from streamclust.engine.scan import ColumnMeans, Scanner
from streamclust.io.choosing.survey import Tally, survey
from streamclust.io.digests import Digest
from streamclust.io.lookup import fetch_rows
from streamclust.io.source import Source
from streamclust.jobs.cluster import with_clusters
from streamclust.jobs.grown import Grown
from streamclust.jobs.sharded.graph import FAN_IN, Fold
from streamclust.jobs.sharded.passes import Passes, detached, pass_bytes
from streamclust.jobs.sharded.refine import check_refinable_in_partitions, with_refined
from streamclust.jobs.steps import Steps, plan_for_tree
from streamclust.model.records import Digests, Wanted, hashing
from streamclust.model.state import State
from streamclust.options import Options
from streamclust.tree.cftree import CFTree


class ShardedSteps(Steps):
    def __init__(self, source: Source, options: Options) -> None:
        super().__init__(source)
        self._passes = Passes(source, options)
        if self._passes.collection is not None:
            check_refinable_in_partitions(options)

    def survey(self, names: Sequence[str]) -> dict[str, Tally]:
        work = functools.partial(survey, names=names, most_rows=None)
        tallies: dict[str, Tally] = self._passes.scan("Counting", Fold("count", work, _add_tallies))
        return tallies

    def column_means(self, scanner: Scanner) -> Floats:
        work = functools.partial(_average, detached(scanner))
        fold = Fold("average", work, ColumnMeans.joined, pass_bytes(scanner))
        means: ColumnMeans = self._passes.scan("Averaging", fold)
        scanner.scans += 1
        return means.result()

    def grow(self, scanner: Scanner, empty: CFTree, whole: Wanted) -> tuple[Grown, Digests]:
        work = functools.partial(_grow, detached(scanner), empty, whole)
        fold = Fold("scan", work, _followed_by, growing_bytes(scanner, empty))
        grown, of_parts = self._passes.scan("Scanning", fold)
        scanner.scans += 1
        places = (place for shard in self._passes.shards for place in shard.positions)
        digests: Digests = [None] * len(self.source.inputs)
        for place, digest in zip(places, of_parts, strict=True):
            digests[place] = digest and digest + (digests[place] or Digest())
        return grown, digests

    def with_clusters(self, state: State, method_bytes: int, scanner: Scanner) -> State:
        state = with_clusters(state, method_bytes)
        return with_refined(state, self._passes, scanner) if state.options.refine else state

    def fetch_rows(self, numbers: Ints, keep: Sequence[str]) -> list[dict[str, Any]]:
        """Only the shards that hold the rows are read."""
        # An empty shard has the first row of the next one, which takes its place here.
        shards = {shard.first_row or 0: shard for shard in self._passes.shards}
        starts = list(shards)
        wanted = defaultdict(list)
        for number in numbers.tolist():
            wanted[starts[bisect.bisect_right(starts, number) - 1]].append(number)
        work = functools.partial(_fetch, wanted, keep)
        found = self._passes.each("Fetching", work, [shards[start] for start in wanted])
        values = {number: row for rows in found for number, row in rows.items()}
        return [values[number] for number in numbers.tolist()]


def growing_bytes(scanner: Scanner, tree: CFTree) -> int:
    """What a task holds as it scans or merges."""
    budget, width = tree.settings.max_entries, tree.settings.width
    return plan_for_tree(scanner, tree).scan_bytes + FAN_IN * entries_bytes(budget, width)


def from_row_zero(scanner: Scanner, shard: Source) -> Scanner:
    return replace(scanner, source=shard, first_row=-shard.first_row)


def _grow(scanner: Scanner, tree: CFTree, whole: Wanted, shard: Source) -> tuple[Grown, Digests]:
    with hashing(shard.inputs, whole) as digests:
        counts = from_row_zero(scanner, shard).grow(tree)
    return Grown(tree, counts), digests


def _followed_by(
    first: tuple[Grown, Digests], later: tuple[Grown, Digests]
) -> tuple[Grown, Digests]:
    return first[0].followed_by(later[0]), first[1] + later[1]


def _average(scanner: Scanner, shard: Source) -> ColumnMeans:
    return replace(scanner, source=shard).averaged()


def _add_tallies(first: dict[str, Tally], later: dict[str, Tally]) -> dict[str, Tally]:
    return {name: tally + later[name] for name, tally in first.items()}


def _fetch(wanted: dict[int, list[int]], keep: Sequence[str], shard: Source) -> dict[int, Any]:
    numbers = wanted[shard.first_row]
    rows = fetch_rows(shard, [number - shard.first_row for number in numbers], keep)
    return dict(zip(numbers, rows, strict=True))
