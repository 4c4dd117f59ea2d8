"""Refine clusters on the real rows, which stay on the workers.

A Lloyd step needs only each cluster's weight and mean, and those add up over shards. The other
methods keep more than sums, so one task makes their passes from end to end.
"""

import functools
from dataclasses import replace

from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.engine.scan import Scanner
from streamclust.errors import OptionError
from streamclust.feedback import listener
from streamclust.io.shards import Shard, portable
from streamclust.io.source import Source
from streamclust.jobs.sharded.graph import Fold
from streamclust.jobs.sharded.passes import Passes, detached, pass_bytes
from streamclust.methods.kmeans import Pooled, moved_to_means, pool_nearest
from streamclust.methods.phase_two import Sift, refined, refined_in_steps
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

    def step(before: Clustering, dense: Summary, stage: str, sift: Sift) -> Clustering:
        work = functools.partial(_pool_shard, detached(scanner), sift, before, space)
        pooled = passes.scan(stage, Fold("refine", work, Pooled.joined, task_bytes))
        scanner.scans += 1
        return moved_to_means(before, dense, space, pooled)

    return refined_in_steps(clustering, summary, space, scanner.options, step)


def _pool_shard(
    scanner: Scanner, sift: Sift, clustering: Clustering, space: Space, shard: Source
) -> Pooled:
    blocks = replace(scanner, source=shard).blocks("Refining")
    return pool_nearest(clustering, space, sift(blocks))


def _refine_whole(
    scanner: Scanner, clustering: Clustering, summary: Summary, space: Space, whole: Source
) -> tuple[Clustering, int]:
    scanner.source = whole
    return refined(clustering, summary, space, scanner.options, scanner.blocks), scanner.scans
