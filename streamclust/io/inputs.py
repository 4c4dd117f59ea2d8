"""What every reader offers: one file, array or stream, as a schema and a run of chunks."""

import abc
import contextlib
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import pyarrow as pa

from streamclust.arrays import Flags
from streamclust.errors import InputError
from streamclust.io.conventions import Conventions
from streamclust.io.where.condition import Condition
from streamclust.messages.message import Message

Item = TypeVar("Item")

# A chunk holds about this much once decoded, however wide its rows are.
CHUNK_BYTES = 4 << 20
CHUNKS_IN_FLIGHT = 3  # one is being decoded, one waits, and one is in use
SAMPLE_ROWS = 8192  # columns are chosen by so many first rows
NO_CONVENTIONS = Conventions()
_POOL_WASTE = 2.5  # resident bytes for each that Arrow's allocator has handed out


@dataclass(frozen=True)
class Request:
    """What a scan wants. A reader leaves out a column that it lacks, and may add others."""

    numbers: tuple[str, ...] = ()  # a text format may parse these as numbers
    verbatim: tuple[str, ...] = ()  # these stay as they are stored
    rows: int = 65_536  # the preferred length of a chunk
    threads: int = 1
    peek: bool = False  # a one-shot stream keeps what it yields, for the next scan
    skippable: int = 0  # rows at the start that a reader may pass over, if that saves decoding
    where: Condition | None = None  # `Source.scan` marks the rows that do not meet it
    kept: tuple[str, ...] = ()  # the columns that are wanted of those rows too

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self.numbers + self.verbatim))

    def under(self, where: Condition | None) -> "Request":
        """With a condition and its columns, which stay as they are stored."""
        if where is None:
            return self
        verbatim = tuple(dict.fromkeys(self.verbatim + where.columns))
        return replace(self, verbatim=verbatim, where=where)


class Chunk(NamedTuple):
    data: Any  # an Arrow record batch, or a bare (n, d) NumPy array
    done: float | None = None  # the share of the input read so far
    blank: Flags | None = None  # rows of a CSV file that are no data: empty, units or totals
    findings: tuple[Message, ...] = ()  # for `Source.warn`
    passed_over: int = 0  # skippable rows before this chunk
    currencies: tuple[tuple[str, str], ...] = ()  # column and symbol, of text parsed as numbers
    left_out: Flags | None = None  # rows that do not meet the request's condition


class Bounds(NamedTuple):
    """What is known of a column in some groups of rows. Each array has a cell for each group."""

    lows: pa.Array  # no value is lower; null if that is not known
    highs: pa.Array
    may_lack: Flags  # whether some row may be null or NaN
    may_have: Flags  # whether some row may have a value


Judge = Callable[[Mapping[str, Bounds], int], Flags]  # which of so many groups are to be read


class Input(abc.ABC):
    """Files are opened only when asked about, and hold nothing between scans."""

    name: str  # for messages
    format: str
    size: int | None = None  # bytes
    rescannable = True
    any_thread = True  # False for users' iterators, and for reads that may block for ever
    first_row = 0  # of a part, within its file; messages count from there
    conventions = NO_CONVENTIONS  # or those of the first source that it was part of
    bad_numbers: str | None = None  # the value of that option, in the formats that heed it
    is_mostly_skipped = False  # whether a scan has passed over most of it, by its statistics

    @property
    def n_rows(self) -> int | None:
        """The number of rows, where it is known without reading them."""
        return None

    @property
    def partition_keys(self) -> Collection[str]:
        """The columns by which its table is divided into folders."""
        return ()

    @property
    def has_rows(self) -> bool:
        if self.n_rows is not None:
            return self.n_rows > 0
        with contextlib.closing(self.read(Request(rows=1, peek=True))) as chunks:
            return any(len(chunk.data) for chunk in chunks)

    @abc.abstractmethod
    def schema(self) -> pa.Schema:
        """The columns, with distinct names. A bare array's are x0, x1, ..."""

    @abc.abstractmethod
    def read(self, request: Request) -> Generator[Chunk]:
        """Every row, in order."""

    def runs(self, names: Sequence[str], judge: Judge) -> list[tuple["Input", bool]]:
        """Consecutive parts, each with the verdict on what is known of some columns in it."""
        return [(self, bool(judge({}, 1)[0]))]

    def dialect(self) -> dict[str, str]:
        """How a text file is read: a value for each option's name."""
        return {}

    def buffer_bytes(self, request: Request) -> int:
        """The memory that a scan holds."""
        with contextlib.closing(self.read(replace(request, threads=1, peek=True))) as chunks:
            return measured_bytes(chunk.data for chunk in chunks)


class Replay(Generic[Item]):
    """A one-shot iterator whose start can be looked at without losing it."""

    def __init__(self, items: Iterable[Item], name: str) -> None:
        self._items, self._name = iter(items), name
        self._seen: deque[Item] = deque()
        self.consumed = False

    def read(self, peek: bool) -> Iterator[Item]:
        if self.consumed:
            raise InputError(f"{self._name} can be read only once. Save it to a file first.")
        if peek:
            yield from tuple(self._seen)
            for item in self._items:
                self._seen.append(item)
                yield item
        else:
            self.consumed = True
            while self._seen:
                yield self._seen.popleft()
            yield from self._items


def measured_bytes(chunks: Iterator[Any]) -> int:
    """What a reader that has not begun will hold. No metadata tells the size of a page."""
    before = pa.total_allocated_bytes()
    first = next(chunks, None)
    held = max(0, pa.total_allocated_bytes() - before)
    chunk_bytes = 0 if first is None else min(held, first.nbytes)
    return int(_POOL_WASTE * (held + CHUNKS_IN_FLIGHT * chunk_bytes))


def in_chunks(batch: pa.RecordBatch, rows: int) -> Iterator[pa.RecordBatch]:
    """Views of a large batch. The last is a short copy, since its user holds on to that one
    while the next batch is decoded."""
    body = batch[: len(batch) - 1]
    for start in range(0, len(body), rows):
        yield body[start : start + rows]
    yield pa.concat_batches([batch[len(body) :]])


def slices(n_rows: int, step: int) -> Iterator[tuple[slice, float]]:
    """Ranges that cover the rows, each with the share of them that it completes."""
    for start in range(0, n_rows, step):
        stop = min(start + step, n_rows)
        yield slice(start, stop), stop / n_rows
