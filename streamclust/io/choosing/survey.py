"""Count what columns hold, in the first rows of a source or in all of it."""

import contextlib
from collections.abc import Collection, Generator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from streamclust.arrays import Floats
from streamclust.io.buffers import to_numpy
from streamclust.io.extract import values_of
from streamclust.io.inputs import SAMPLE_ROWS, Request
from streamclust.io.schemas import decimal_mark, is_untyped
from streamclust.io.source import Source, SourceChunk
from streamclust.io.spelling import cell_text, matching, read_spelled
from streamclust.io.values import (
    NUMBER,
    TEXT,
    VECTOR,
    as_numbers,
    kind_of,
    plain,
    vector_lengths,
    without_views,
)
from streamclust.kernels.threads import thread_count

_SAMPLE_VALUES = 1 << 19  # fewer rows of a wide table
FEWEST_SAMPLE_ROWS = 256  # and all that is looked at of a list column
FURTHER = 16  # times as many first rows are read of a column that the usual ones leave in doubt


@dataclass
class Tally:
    rows: int = 0
    blank: int = 0  # rows that are no data in any column
    usable: int = 0  # finite numbers, or lists that are not empty
    zeros: int = 0
    ones: int = 0
    other: int = 0  # values that are neither usable nor missing, such as words
    example: str | None = None  # the first such text
    example_location: str = ""
    currencies: frozenset[str] = frozenset()
    padded: bool = False  # some text is a whole number with a leading zero, like 007
    lengths: set[int] = field(default_factory=set)  # of the lists; only the first few
    numbers: list[Floats] = field(default_factory=list)  # the values, in a survey of the start

    @property
    def missing(self) -> int:
        return self.rows - self.blank - self.usable - self.other

    @property
    def has_only_bits(self) -> bool:
        return 0 < self.usable == self.zeros + self.ones

    @property
    def has_both_bits(self) -> bool:
        """Whether its numbers are 0 and 1, and no others."""
        return self.has_only_bits and self.zeros > 0 and self.ones > 0

    @property
    def finite_numbers(self) -> Floats:
        numbers = np.concatenate([np.empty(0), *self.numbers])
        return np.extract(np.isfinite(numbers), numbers)

    def __add__(self, later: "Tally") -> "Tally":
        return Tally(
            rows=self.rows + later.rows,
            blank=self.blank + later.blank,
            usable=self.usable + later.usable,
            zeros=self.zeros + later.zeros,
            ones=self.ones + later.ones,
            other=self.other + later.other,
            example=later.example if self.example is None else self.example,
            example_location=self.example_location or later.example_location,
            currencies=self.currencies | later.currencies,
            padded=self.padded or later.padded,
            lengths=self.lengths if len(self.lengths) > 1 else self.lengths | later.lengths,
            numbers=self.numbers + later.numbers,
        )


def survey(
    source: Source, names: Sequence[str], most_rows: int | None, texts: Collection[str] = ()
) -> dict[str, Tally]:
    """Tally the first `most_rows` rows, or all.

    The columns in `texts` are not searched for numbers.
    """
    tallies = {name: Tally() for name in names}
    if not names:
        return tallies
    if most_rows is None:
        numbers = tuple(name for name in names if name not in texts)
        chunks = source.read(Request(numbers, tuple(texts), threads=thread_count()))
    else:
        chunks = first_chunks(source, names, most_rows)
    with contextlib.closing(chunks):
        for chunk in chunks:
            is_table = isinstance(chunk.data, pa.RecordBatch)
            for name, tally in tallies.items():
                cells = values_of(chunk, name)
                about = chunk.data.schema.field(name) if is_table else pa.field(name, cells.type)
                values = _count(tally, chunk, cells, about, name in texts)
                if most_rows is not None:
                    tally.numbers.append(values.astype(np.float64))
    return tallies


def sample_rows(source: Source) -> int:
    """The number of first rows by which columns are chosen."""
    return min(SAMPLE_ROWS, max(FEWEST_SAMPLE_ROWS, _SAMPLE_VALUES // len(source.schema)))


def can_look_further(source: Source, rows_seen: int) -> bool:
    """A stream would have to hold further first rows in memory, and dask to compute them twice."""
    return rows_seen == sample_rows(source) and all(item.any_thread for item in source.inputs)


def first_chunks(source: Source, names: Sequence[str], n_rows: int) -> Generator[SourceChunk]:
    """Just `n_rows` rows, as they are stored. A one-shot stream keeps them for its scan."""
    request = Request(verbatim=tuple(names), rows=n_rows, peek=True)
    with contextlib.closing(source.read(request)) as chunks:
        for chunk in chunks:
            blank = None if chunk.blank is None else chunk.blank[:n_rows]
            yield chunk._replace(data=chunk.data[:n_rows], blank=blank)
            n_rows -= len(chunk.data)
            if n_rows <= 0:
                break


def _count(
    tally: Tally, chunk: SourceChunk, cells: pa.Array, about: pa.Field, is_text: bool
) -> Floats:
    """Add cells to a tally. Returns them as numbers, NaN where they are none."""
    kind = kind_of(cells.type)
    tally.rows += len(cells)
    tally.blank += 0 if chunk.blank is None else int(chunk.blank.sum())
    if kind == NUMBER:
        numbers = to_numpy(as_numbers(cells))
    elif kind == TEXT and not is_text:
        numbers = _count_text(tally, chunk, without_views(plain(cells)), decimal_mark(about))
    else:
        numbers = np.broadcast_to(np.nan, len(cells))
        if kind == VECTOR:
            lengths = vector_lengths(plain(cells))
            tally.usable += int(np.count_nonzero(lengths))
            if len(tally.lengths) < 2:
                tally.lengths.update(lengths[lengths > 0].tolist())
        elif is_untyped(about):
            import pyarrow.compute as pc

            tally.other += int(np.count_nonzero(to_numpy(pc.binary_length(cells)) > 0))
        else:
            tally.other += len(cells) - plain(cells).null_count
    tally.usable += int(np.count_nonzero(np.isfinite(numbers)))
    tally.zeros += int(np.count_nonzero(numbers == 0))
    tally.ones += int(np.count_nonzero(numbers == 1))
    return numbers


def _count_text(tally: Tally, chunk: SourceChunk, cells: pa.Array, mark: str) -> Floats:
    spelled = read_spelled(cells, mark)
    other = spelled.words | spelled.garbled
    tally.other += int(other.sum())
    if tally.example is None and other.any():
        tally.example = cell_text(cells, int(other.argmax()))
        tally.example_location = chunk.location(int(other.argmax()))
    tally.currencies |= set(spelled.currencies)
    tally.padded |= bool(matching(cells, "^0[0-9]{2,}$").any())
    return spelled.numbers
