"""Run a pass over some data, with each row's cluster."""

from contextlib import ExitStack
from typing import Any, NamedTuple

from streamclust.arrays import Ints
from streamclust.core.clustering import Measures
from streamclust.core.passes import Pass, Result, Shard
from streamclust.engine.scan import Counts, Portion
from streamclust.feedback import listener
from streamclust.io.source import Source
from streamclust.jobs.assign import label_points, scanner_for
from streamclust.model.diagnosis import doubts_about_rows
from streamclust.model.state import State
from streamclust.options import Options


class LabelledBatch(NamedTuple):
    batch: Portion
    labels: Ints  # each usable row's cluster, by position; -1 for noise
    measures: Measures


def run_labelled(
    state: State,
    source: Source,
    options: Options,
    stage: str,
    job: Pass[LabelledBatch, Any, Result],
) -> tuple[Result, Counts]:
    """One scan, as a single shard. `stage` names it to the listener."""
    counts, space = Counts(), state.space
    with source.connected(), ExitStack() as resources:
        so_far = job.start(Shard(source, resources))
        for batch in scanner_for(state, source, options, job.keep).portions(stage, job.keep):
            points, _, numbers = batch.usable
            labels, measures = label_points(state.clustering, space, points, numbers)
            so_far = job.update(so_far, LabelledBatch(batch, labels, measures))
            counts += batch.counts
        so_far = job.close(so_far)
    for doubt in doubts_about_rows(counts):
        listener().warn(doubt)
    return job.finish(so_far), counts
