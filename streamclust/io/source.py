"""An ordered list of inputs that are read as one table."""

import contextlib
import dataclasses
import functools
from collections.abc import Generator, Hashable, Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamclust.arrays import Flags, Ints
from streamclust.errors import InputError, NoRowsError
from streamclust.feedback import listener
from streamclust.io.background import ordered_map
from streamclust.io.buffers import to_arrow
from streamclust.io.conventions import KINDS, Conventions
from streamclust.io.inputs import (
    CHUNK_BYTES,
    CHUNKS_IN_FLIGHT,
    NO_CONVENTIONS,
    SAMPLE_ROWS,
    Chunk,
    Input,
    Request,
)
from streamclust.io.layout import MAX_COLUMNS
from streamclust.io.schemas import is_bare
from streamclust.io.values import plain, without_views
from streamclust.io.where.condition import Condition, selects_nothing
from streamclust.kernels.threads import thread_count
from streamclust.machine import scheduling
from streamclust.messages.message import Message
from streamclust.messages.wording import counted, quote

# Files below this size are opened and decoded several at a time, each by one thread.
_SMALL_FILE_BYTES = 2 << 20
_MOST_FILES_AHEAD = 8  # bounds the memory on a machine of many cores
_MOST_PEEKED_ROWS = 1 << 17  # of a one-shot stream, in search of rows that meet a condition
_POOL_STEP_BYTES = 32 << 20  # Arrow's allocator grows by this much


class SourceChunk(NamedTuple):
    """A chunk, and where in the source it lies."""

    data: Any  # as in a Chunk
    input: Input
    row: int  # of its first row, within the input
    span: tuple[float, float] | None  # the share of the source read before it and with it
    passed_over: int = 0
    blank: Flags | None = None
    currencies: tuple[tuple[str, str], ...] = ()
    left_out: Flags | None = None
    positions: Ints | None = None  # of its rows in the chunk that they were selected from

    @property
    def selected(self) -> "SourceChunk":
        """Without the rows that are left out."""
        if self.left_out is None:
            return self
        kept, data = ~self.left_out, self.data
        if isinstance(data, np.ndarray):
            data = data[kept]
        else:
            columns = [without_views(plain(cells)).filter(to_arrow(kept)) for cells in data.columns]
            fields = [
                own.with_type(cells.type) for own, cells in zip(data.schema, columns, strict=True)
            ]
            data = pa.RecordBatch.from_arrays(columns, schema=pa.schema(fields))
        blank = None if self.blank is None else self.blank[kept]
        return self._replace(data=data, blank=blank, left_out=None, positions=np.flatnonzero(kept))

    def location(self, row: int, column: str | None = None) -> str:
        row = row if self.positions is None else int(self.positions[row])
        where = f"{self.input.name}, row {self.input.first_row + self.row + row:,}"
        return where if column is None else f"{where}, column {quote(column)}"

    def progress(self, rows_done: int) -> float | None:
        if self.span is None:
            return None
        before, after = self.span
        return after - (after - before) * (1 - rows_done / len(self.data))


class Source:
    """`Source([item])` reads one of another source's `inputs` alone."""

    def __init__(
        self,
        inputs: Sequence[Input],
        paths: Iterable[Path] = (),
        notes: Iterable[Message] = (),
        first_row: int = 0,
    ) -> None:
        self.inputs = list(inputs)
        known = next(
            (i.conventions for i in self.inputs if i.conventions is not NO_CONVENTIONS), None
        )
        csv_files = [item for item in self.inputs if item.format == "csv" and item.rescannable]
        self.conventions = known or Conventions(csv_files)
        for item in self.inputs:
            if item.conventions is NO_CONVENTIONS:
                item.conventions = self.conventions
        self.paths = list(paths)  # local files, and the folders and patterns that named them
        self.notes = list(notes)
        self.first_row = first_row  # the number of its first row, if it is a shard of another
        self._findings: dict[Hashable, Message] = {}
        self.rows_by_input: list[int] = []  # known once a scan has reached the end
        self.may_hold_keys = True  # False if its numbers are features, however they look
        self.is_sharded = False  # whether jobs hand it to dask, in place of reading it here
        self.scheduler: Any = None  # as `--scheduler` gives it
        self.where: Condition | None = None  # this call's, which goes before a model's own
        self._sample: tuple[list[SourceChunk], bool] | None = None  # the first rows that meet it
        self.shards: Any = None  # how it was cut, kept from one job to the next

    @property
    def name(self) -> str:
        others = len(self.inputs) - 1
        return self.inputs[0].name + (f" (and {counted(others, 'other file')})" if others else "")

    @property
    def rescannable(self) -> bool:
        return all(item.rescannable for item in self.inputs)

    @functools.cached_property
    def n_rows(self) -> int | None:
        """From metadata, which costs a look at every file. Progress does not need it."""
        total = 0
        for item in self.inputs:
            if (n_rows := item.n_rows) is None:
                return None
            total += n_rows
        return total

    @functools.cached_property
    def size(self) -> int | None:
        sizes = [item.size for item in self.inputs if item.size is not None]
        return sum(sizes) if len(sizes) == len(self.inputs) else None

    @property
    def findings(self) -> list[Message]:
        """All that `warn` has kept. A shard's are passed to the whole source's `warn`."""
        return list(self._findings.values())

    @property
    def warnings(self) -> list[Message]:
        """What the scans so far have met, such as a word among numbers."""
        return [found for found in self._findings.values() if found.kind not in KINDS]

    def give_warnings(self) -> None:
        for warning in self.warnings:
            listener().warn(warning)

    def warn(self, found: Message) -> None:
        """Keep the first message of each kind, column and value, however many files give one.

        Currencies and decimal marks come here too. They are no warnings, but must not conflict.
        """
        if found.kind in KINDS:
            self.conventions.check(found)
        key = found.kind, *map(found.fields.get, ("column", "delimiter", "value"))
        self._findings.setdefault(key, found)

    @property
    def has_rows(self) -> bool:
        return self._first_nonempty is not None

    @property
    def first_nonempty(self) -> Input:
        """The first input that has rows. Its columns are the source's."""
        if self._first_nonempty is None:
            raise NoRowsError(f"{self.name} holds no rows.")
        return self._first_nonempty

    @functools.cached_property
    def _first_nonempty(self) -> Input | None:
        return next((item for item in self.inputs if item.has_rows), None)

    @functools.cached_property
    def schema(self) -> pa.Schema:
        schema = self.first_nonempty.schema()
        if len(schema) > MAX_COLUMNS and not is_bare(schema):
            raise InputError(
                f"{self.name} has {len(schema):,} columns; the limit is {MAX_COLUMNS:,}. "
                "Store long vectors as one list column."
            )
        return schema

    @functools.cached_property
    def partition_keys(self) -> frozenset[str]:
        return frozenset(key for item in self.inputs for key in item.partition_keys)

    def connected(self) -> contextlib.AbstractContextManager[Any]:
        """Reach the scheduler of a sharded source now, and keep to one connection."""
        return scheduling.opened(self.scheduler) if self.is_sharded else contextlib.nullcontext()

    def read(self, request: Request) -> Generator[SourceChunk]:
        """The rows that meet the source's condition, if it has one, in order."""
        if self.where is None:
            return self.scan(request)
        if request.peek:
            return self._first_selected(request, self.where)
        return self._selected(request.under(self.where))

    def _selected(self, request: Request) -> Generator[SourceChunk]:
        with contextlib.closing(self.scan(request)) as chunks:
            yield from (chunk.selected for chunk in chunks if not is_all_left_out(chunk))

    def _first_selected(self, request: Request, where: Condition) -> Generator[SourceChunk]:
        """Text is slow to search, and is asked for again and again while columns are chosen."""
        if self.first_nonempty.format not in ("csv", "jsonl") or not self.rescannable:
            yield from self._searched(request, where)
            return
        if self._sample is None:
            self._sample = self._found_first(where)
        chunks, are_all = self._sample
        yield from chunks
        if not are_all:
            with contextlib.closing(self._searched(request, where)) as again:
                yield from islice(again, len(chunks), None)

    def _found_first(self, where: Condition) -> tuple[list[SourceChunk], bool]:
        """Some chunks with all columns, and whether there are no more."""
        chunks, n_rows, n_bytes = [], 0, 0
        request = Request(verbatim=tuple(self.schema.names))
        with contextlib.closing(self._searched(request, where)) as found:
            for chunk in found:
                chunks.append(chunk)
                n_rows, n_bytes = n_rows + len(chunk.data), n_bytes + chunk.data.nbytes
                if n_rows >= SAMPLE_ROWS or n_bytes >= CHUNK_BYTES:
                    return chunks, False
        return chunks, True

    def _searched(self, request: Request, where: Condition) -> Generator[SourceChunk]:
        """The first rows that meet it may lie far on, so they are looked for as in a scan.

        A one-shot stream must hold all that is looked at. If nothing is selected near its start,
        its first rows have to stand in.
        """
        peek = not self.rescannable
        own = Request(request.numbers, request.verbatim, threads=thread_count(), peek=peek)
        own = own.under(where)
        n_seen = n_selected = 0
        with contextlib.closing(self.scan(own)) as chunks:
            for chunk in chunks:
                if not is_all_left_out(chunk):
                    n_selected += 1
                    yield chunk.selected
                n_seen += len(chunk.data)
                if own.peek and n_seen >= _MOST_PEEKED_ROWS:
                    break
            else:
                if not n_selected:
                    raise selects_nothing(where.text, self.name)
        if not n_selected:
            yield from self.scan(request)

    def scan(self, request: Request) -> Generator[SourceChunk]:
        """The chunks that hold rows, in order, with those rows that the request leaves out."""
        lengths: list[int] = []
        bytes_before = 0
        with contextlib.closing(self._started_inputs(request)) as started:
            for item, head, rest in started:
                row, done = 0, 0.0
                with contextlib.closing(rest):
                    for chunk in chain(head, rest):
                        for finding in chunk.findings:
                            self.warn(finding)
                        if len(chunk.data):
                            span = self._span(bytes_before, item, done, chunk.done)
                            row += chunk.passed_over
                            yield SourceChunk(
                                chunk.data,
                                item,
                                row,
                                span,
                                chunk.passed_over,
                                chunk.blank,
                                chunk.currencies,
                                chunk.left_out,
                            )
                            row += len(chunk.data)
                            done = chunk.done or 0.0
                lengths.append(row)
                bytes_before += item.size or 0
        self.finish_scan(lengths)

    def finish_scan(self, lengths: list[int]) -> None:
        if self.rows_by_input not in ([], lengths):
            raise InputError(
                f"{self.name} changed between scans, from {sum(self.rows_by_input):,} rows to "
                f"{sum(lengths):,}. Run again on a copy that stays as it is."
            )
        self.rows_by_input = lengths

    def buffer_bytes(self, request: Request) -> int:
        """The memory that `read` holds, judged by the first and the largest input."""
        largest = max(self.inputs, key=lambda item: item.size or 0)
        held = max(item.buffer_bytes(request) for item in {self.first_nonempty, largest})
        ahead = self._files_ahead(request) * CHUNKS_IN_FLIGHT * CHUNK_BYTES
        return held + ahead + _POOL_STEP_BYTES

    def _files_ahead(self, request: Request) -> int:
        if request.threads == 1 or not any(map(_is_small, self.inputs[1:])):
            return 0
        return min(2 * request.threads, _MOST_FILES_AHEAD)

    def _started_inputs(
        self, request: Request
    ) -> Generator[tuple[Input, list[Chunk], Generator[Chunk]]]:
        """Each input, its first chunk if it is small enough to be read ahead, and the others."""
        alone = dataclasses.replace(request, threads=1)

        if request.where is not None:
            from streamclust.io.where.reading import check_condition, read_where

            if self.has_rows:
                check_condition(request.where, self.first_nonempty)

        def read(item: Input, own: Request) -> Generator[Chunk]:
            return item.read(own) if own.where is None else read_where(item, own)

        def start(item: Input) -> tuple[Input, list[Chunk], Generator[Chunk]]:
            if len(self.inputs) == 1 or not _is_small(item):
                return item, [], read(item, request)
            chunks = read(item, alone)
            return item, list(islice(chunks, 1)), chunks

        return ordered_map(start, self.inputs, request.threads, self._files_ahead(request))

    def _span(
        self, bytes_before: int, item: Input, before: float, after: float | None
    ) -> tuple[float, float] | None:
        """Shares of one input as shares of the whole source."""
        if after is None:
            return None
        if len(self.inputs) == 1:
            return before, after
        if not self.size or item.size is None:
            return None
        start, share = bytes_before / self.size, item.size / self.size
        return start + share * before, min(1.0, start + share * after)


def is_all_left_out(chunk: SourceChunk) -> bool:
    return chunk.left_out is not None and bool(chunk.left_out.all())


def _is_small(item: Input) -> bool:
    return item.any_thread and item.size is not None and item.size <= _SMALL_FILE_BYTES
