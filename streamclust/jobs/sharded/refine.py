"""Refine clusters on the real rows, which stay on the workers.

A Lloyd step needs only each cluster's weight and mean, and those add up over shards. The other
methods keep more than sums, so one task makes their passes from end to end.
"""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from streamclust.arrays import Block
from streamclust.clustering import Clustering
from streamclust.engine.identity import identify
from streamclust.engine.phase_two import refined
from streamclust.engine.scan import Scanner, select
from streamclust.engine.screened import Screened
from streamclust.errors import OptionError
from streamclust.feedback import listener
from streamclust.io import Source
from streamclust.io.shards import Shard, portable
from streamclust.jobs.sharded.graph import Fold
from streamclust.jobs.sharded.passes import Passes, detached, pass_bytes
from streamclust.methods.kmeans import Pooled, moved_to_means, pool_nearest
from streamclust.model.state import State
from streamclust.options import Options
from streamclust.space import Space
from streamclust.summary import Summary

Pool = Callable[[Iterable[Block]], Pooled]
# Given a stage's name, it applies a `Pool` to each shard's rows and joins the results.
PoolingPass = Callable[[str, Pool], Pooled]


def check_refinable_in_partitions(options: Options) -> None:
    if options.refine and options.method != "kmeans":
        raise OptionError(
            f"--refine on a dask collection needs --method kmeans: {options.method} refines in one "
            "task, which would have to hold all rows. Leave it out, or save the data as Parquet."
        )


def with_refined(state: State, passes: Passes, scanner: Scanner) -> State:
    summary, space, options = state.summary, state.space, state.options
    if options.method == "kmeans":
        one_pass = pooling_pass(passes, scanner, state.held_bytes)
        clustering = lloyd_steps(state.clustering, summary, space, options.refine, one_pass)
    else:
        listener().note(f"One task makes the refining passes of {options.method} over all shards.")
        own = detached(replace(scanner, options=options, scans=0))
        work = functools.partial(_refine_whole, own, state.clustering, summary, space)
        whole = Shard([*map(portable, passes.files)], [], first_row=0)
        [(clustering, scans)] = passes.each("Refining", work, [whole])
        scanner.scans += scans
    return replace(state, clusters=identify(clustering, summary, space))


def pooling_pass(passes: Passes, scanner: Scanner, held_bytes: int = 0) -> PoolingPass:
    def one_pass(stage: str, pool_rows: Pool) -> Pooled:
        work = functools.partial(_pool_shard, detached(scanner), pool_rows)
        fold = Fold("refine", work, Pooled.joined, pass_bytes(scanner) + held_bytes)
        pooled: Pooled = passes.scan(stage, fold)
        scanner.scans += 1
        return pooled

    return one_pass


def lloyd_steps(
    clustering: Clustering, summary: Summary, space: Space, n_steps: int, one_pass: PoolingPass
) -> Clustering:
    """What `phase_two.refined` does for k-means, with sums in place of rows."""
    if isinstance(screened := clustering, Screened):

        def admitted(stage: str, pool_rows: Pool) -> Pooled:
            return one_pass(stage, functools.partial(_pool_admitted, screened, space, pool_rows))

        dense = summary.take(screened.is_dense)
        inner = lloyd_steps(screened.inner, dense, space, n_steps, admitted)
        return Screened.around(inner, screened.entry_points, screened.squared_entry_reaches)
    for done in range(n_steps):
        before, stage = clustering, f"Refining {done + 1}/{n_steps}"
        pooled = one_pass(stage, functools.partial(pool_nearest, before, space))
        clustering = moved_to_means(before, summary, space, pooled)
        if np.array_equal(before.centers, clustering.centers):
            break
    return clustering


def _pool_admitted(
    screened: Screened, space: Space, pool_rows: Pool, blocks: Iterable[Block]
) -> Pooled:
    return pool_rows(select(block, screened.admits(block.rows, space)) for block in blocks)


def _pool_shard(scanner: Scanner, pool_rows: Pool, shard: Source) -> Pooled:
    return pool_rows(replace(scanner, source=shard).blocks("Refining"))


def _refine_whole(
    scanner: Scanner, clustering: Clustering, summary: Summary, space: Space, whole: Source
) -> tuple[Clustering, int]:
    scanner.source = whole
    return refined(clustering, summary, space, scanner.options, scanner.blocks), scanner.scans
