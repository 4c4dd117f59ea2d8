"""One pass over some data, with each row's cluster."""

from collections.abc import Iterator, Sequence

from streamclust.arrays import Floats, Ints
from streamclust.engine.scan import Counts, Portion
from streamclust.feedback import listener
from streamclust.io.source import Source
from streamclust.jobs.assign import label_points, scanner_for
from streamclust.model.diagnosis import doubts_about_rows
from streamclust.model.state import State
from streamclust.options import Options


def labelled(
    state: State, source: Source, keep: Sequence[str], options: Options, stage: str
) -> Iterator[tuple[Portion, Ints, Floats]]:
    """Each portion, with its usable rows' clusters (by position) and distances."""
    counts = Counts()
    with source.connected():
        for portion in scanner_for(state, source, options, keep).portions(stage, keep):
            points, _, numbers = portion.usable
            labels, measures = label_points(state.clustering, state.space, points, numbers)
            yield portion, labels, measures.distances
            counts += portion.counts
    for doubt in doubts_about_rows(counts):
        listener().warn(doubt)
