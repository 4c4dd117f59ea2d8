"""The rows that a `Birch` learns from, wherever they are."""

import contextlib
from collections.abc import Iterator
from typing import Any

from streamclust.core.threads import using_affordable_threads
from streamclust.encoding.encoder import Encoder
from streamclust.encoding.matrix import Matrix
from streamclust.estimator.inputs import Features, TrainingRows, first_batch
from streamclust.estimator.last_batch import LastBatch
from streamclust.io.opening.collections import is_collection
from streamclust.model.stream import Stream
from streamclust.options import Options
from streamclust.passes.executors.base import Job
from streamclust.passes.executors.local import run_in_memory


@contextlib.contextmanager
def opened_rows(
    X: Any, sample_weight: Any, options: Options, known: tuple[Features, Encoder] | None = None
) -> Iterator[TrainingRows]:
    """A dask collection must have the `known` columns of earlier batches, if there were any."""
    with using_affordable_threads(options.n_jobs, options):
        if not is_collection(X):
            yield _InMemory(X, sample_weight, options)
            return
        from streamclust.estimator.collections import opened_collection

        with opened_collection(X, sample_weight, options, known) as rows:
            yield rows


class _InMemory:
    def __init__(self, X: Any, sample_weight: Any, options: Options) -> None:
        self.features, self.encoder, conformed = first_batch(X, options)
        self.data = Matrix.of(conformed, self.encoder, sample_weight)
        self.is_empty = len(self.data) == 0
        if options.missing == "mean":  # which is found before the rows are added
            self.data.check(self.encoder)

    def scan(self, encoder: Encoder, stage: str, job: Job[Any]) -> Any:
        return run_in_memory(self.data, encoder, job)

    def add_to(self, stream: Stream) -> LastBatch:
        fingerprints = stream.add(self.data)
        return LastBatch(self.data, stream.rows_read, fingerprints)
