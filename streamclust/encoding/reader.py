"""A source as encoded batches, read ahead of the pass that takes them."""

import contextlib
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from streamclust.encoding.batches import EncodedBatch
from streamclust.encoding.encoder import Encoder
from streamclust.io.background import read_ahead
from streamclust.io.batches import batches_encoded_ahead, read_batches, reading_bytes
from streamclust.io.categories import coded_reading_bytes, read_coded_batches
from streamclust.io.files import FileInput
from streamclust.io.source import Source
from streamclust.kernels.threads import thread_count, using_threads

MOST_BATCH_ROWS = 1 << 16
# Batches are planned for points. Coded rows are far narrower, so this many times more are read.
_CODED_PER_POINT = 8


class Pace(NamedTuple):
    """How a scan reads. Sums are taken by batch, so only its length can show in a result."""

    batch_rows: int
    chunk_rows: int = MOST_BATCH_ROWS  # decoded at a time
    threads: int = 1


@dataclass(frozen=True)
class Reader:
    encoder: Encoder
    pace: Pace
    # If given, files are hashed as they are read: whole where it says so, and else their start.
    hashes_whole: Callable[[FileInput], bool] | None = None

    def held_bytes(self, source: Source, keep: Sequence[str], on_worker: bool) -> int:
        """The memory that reading takes. A task on a worker has one thread."""
        layout, (batch_rows, chunk_rows) = self.encoder.layout, self._lengths
        with using_threads(1 if on_worker else self.pace.threads):
            if layout.n_categorical:
                return coded_reading_bytes(source, layout, batch_rows, keep, chunk_rows)
            return reading_bytes(source, layout, batch_rows, keep, None, chunk_rows)

    def batches(
        self, source: Source, keep: Sequence[str] = (), start: int = 0, first_number: int = 0
    ) -> Generator[EncodedBatch]:
        """From the source's row `start` on. Its row 0 gets the number `first_number`."""
        encoder, (batch_rows, chunk_rows), threads = self.encoder, self._lengths, thread_count()
        batches = (read_coded_batches if encoder.layout.n_categorical else read_batches)(
            source,
            encoder.layout,
            batch_rows=batch_rows,
            missing=encoder.missing,
            fill=encoder.fill,
            keep=keep,
            start=start,
            chunk_rows=chunk_rows,
            always_kept=keep,
        )

        def encoded() -> Generator[EncodedBatch]:
            with contextlib.closing(batches):
                for batch in batches:
                    with using_threads(threads):  # this may be another thread
                        ready = encoder.encode(
                            batch, first_number + batch.first_row - source.first_row
                        )
                    yield ready

        return read_ahead(encoded(), batches_encoded_ahead(source, threads))

    @property
    def _lengths(self) -> tuple[int, int]:
        stays_coded = self.encoder.layout.n_categorical and self.encoder.categories is None
        factor = _CODED_PER_POINT if stays_coded else 1
        batch_rows, chunk_rows, _ = self.pace
        return min(MOST_BATCH_ROWS, factor * batch_rows), min(MOST_BATCH_ROWS, factor * chunk_rows)
