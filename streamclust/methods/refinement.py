"""Improve a method's result on the real rows, with one scan for each step."""

import functools
import itertools
from typing import Any, Protocol, TypeVar

from streamclust.arrays import Block, select
from streamclust.core.clustering import Clustering
from streamclust.core.filtered import FilteredClustering
from streamclust.core.passes import Mapped, Pass
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.methods.registry import method_named
from streamclust.options import Options

Result = TypeVar("Result")


class StagedScan(Protocol):
    """Runs one pass over the real rows, and shows its progress under the name `stage`."""

    def __call__(self, stage: str, job: Pass[Block, Any, Result], /) -> Result: ...


def refined(
    clustering: Clustering, summary: Summary, space: Space, options: Options, scan: StagedScan
) -> Clustering:
    """The result after `options.refine` scans, or fewer if it converges. Noise takes no part."""
    refine = method_named(options.method).refine
    if refine is None or options.refine == 0:
        return clustering
    filtered = clustering if isinstance(clustering, FilteredClustering) else None
    if filtered is not None:
        clustering, summary = filtered.inner, summary.take(filtered.is_dense)
    steps = itertools.count(1)

    def scan_once(job: Pass[Block, Any, Result]) -> Result:
        if filtered is not None:
            job = Mapped(functools.partial(_without_noise, filtered, space), job)
        return scan(f"Refining {next(steps)}/{options.refine}", job)

    for better in itertools.islice(refine(clustering, summary, space, scan_once), options.refine):
        clustering = better
    if filtered is None:
        return clustering
    return filtered.around(clustering, filtered.entry_points, filtered.squared_entry_reaches)


def _without_noise(filtered: FilteredClustering, space: Space, block: Block) -> Block:
    return select(block, filtered.admits(block.rows, space))
