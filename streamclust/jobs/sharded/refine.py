"""Refine clusters on the real rows, which stay on the workers.

A Lloyd step needs only each cluster's weight and mean, and those add up over shards. The other
methods keep more than sums, so one task makes their passes from end to end.
"""

import functools
from dataclasses import replace
from typing import Any

from streamclust.arrays import Block
from streamclust.core.clustering import Clustering
from streamclust.core.passes import Pass
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.engine.scan import Scanner
from streamclust.errors import OptionError
from streamclust.feedback import listener
from streamclust.io.shards import Shard, portable
from streamclust.io.source import Source
from streamclust.jobs.cluster import scan_of, state_after
from streamclust.jobs.sharded.graph import Fold
from streamclust.jobs.sharded.passes import Passes, detached, pass_bytes
from streamclust.methods.refinement import refined
from streamclust.model.ids import identify
from streamclust.model.state import State, loaded_bytes
from streamclust.options import Options


def check_refinable_in_partitions(options: Options) -> None:
    if options.refine and options.method != "kmeans":
        raise OptionError(
            f"--refine on a dask collection needs --method kmeans: {options.method} refines in one "
            "task, which would have to hold all rows. Leave it out, or save the data as Parquet."
        )


def with_refined(state: State, passes: Passes, scanner: Scanner) -> State:
    summary, space, options = state.summary, state.space, state.options
    if options.method == "kmeans":
        clustering = lloyd_steps(state.clustering, summary, space, passes, scanner)
    else:
        listener().note(f"One task makes the refining passes of {options.method} over all shards.")
        own = detached(replace(scanner, options=options, scans=0))
        work = functools.partial(_refine_whole, own, state.clustering, summary, space)
        whole = Shard([*map(portable, passes.files)], [], first_row=0)
        [(clustering, scans)] = passes.each("Refining", work, [whole])
        scanner.scans += scans
    return replace(state, clusters=identify(clustering, summary, space))


def lloyd_steps(
    clustering: Clustering, summary: Summary, space: Space, passes: Passes, scanner: Scanner
) -> Clustering:
    task_bytes = pass_bytes(scanner) + loaded_bytes(summary)

    def scan(stage: str, job: Pass[Block, Any, Any]) -> Any:
        work = functools.partial(_pool_shard, detached(scanner), job)
        merge = functools.partial(job.merge, n_rows=0)  # means have no row numbers
        pooled = passes.scan(stage, Fold("refine", work, merge, task_bytes))
        scanner.scans += 1
        return job.finish(pooled)

    return refined(clustering, summary, space, scanner.options, scan)


def _pool_shard(scanner: Scanner, job: Pass[Block, Any, Any], shard: Source) -> Any:
    return state_after(job, replace(scanner, source=shard).blocks("Refining"))


def _refine_whole(
    scanner: Scanner, clustering: Clustering, summary: Summary, space: Space, whole: Source
) -> tuple[Clustering, int]:
    scanner.source = whole
    scan = scan_of(scanner.blocks)
    return refined(clustering, summary, space, scanner.options, scan), scanner.scans
