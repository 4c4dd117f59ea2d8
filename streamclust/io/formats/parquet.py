"""Parquet, page by page, so that memory does not depend on the size of a file or row group.

Threads share out the columns: unlike row groups, those can be decoded side by side without
holding more rows. A table too wide for that is read in windows.
"""

import bisect
import contextlib
import copy
from collections.abc import Generator, Iterator, Sequence
from itertools import accumulate, groupby
from typing import Any, Self

import pyarrow as pa
from pyarrow import parquet

from streamclust.io.background import read_ahead
from streamclust.io.files import File, FileInput
from streamclust.io.formats.metadata import forget_footer, recent_footer, refuse_concatenated
from streamclust.io.formats.selection import Selection, chunk_bytes, shares
from streamclust.io.formats.windows import Footprint, footprint, read_windows
from streamclust.io.inputs import (
    CHUNK_BYTES,
    CHUNKS_IN_FLIGHT,
    Chunk,
    Input,
    Judge,
    Request,
    in_chunks,
    measured_bytes,
)
from streamclust.io.schemas import table_schema
from streamclust.machine.limits import UNLIMITED, MemoryLimits
from streamclust.options.table import FormatOptions

_READ_BUFFER_BYTES = 1 << 16  # for each column; a larger page bypasses it
_REQUEST_BYTES = 2 << 20  # the same over a network, where each read has a delay
_WIDE = 64  # leaves. The pages of fewer are measured, since some writers make huge ones.
_PAGES_BYTES, _PAGES_SHARE = 300 << 20, 0.3  # pages may take this much, or this share of --memory
_PEEKED_PAGES_BYTES = 8 * CHUNK_BYTES  # a peek comes before the memory is planned
_MOST_WINDOW_THREADS = 4  # each holds the pages of a slab
_MOST_PAGED_TEXTS = 8  # beside windows, the longest text columns are still read page by page
_PAGE_WASTE = 2  # resident bytes for each of a large page: the next is allocated before it is freed


class ParquetInput(FileInput):
    format, title = "parquet", "Parquet"

    _row_groups: range | None = None  # of a part
    _n_rows: int | None = None

    def __init__(self, file: File, options: FormatOptions) -> None:
        super().__init__(file, options)
        self._limits = MemoryLimits.of(options)
        memory = self._limits.memory if self._limits.memory < UNLIMITED else 0
        self._most_page_bytes = max(_PAGES_BYTES, _PAGES_SHARE * memory)

    def buffer_bytes(self, request: Request) -> int:
        if not self.n_rows:
            return 0
        with self.reporting(), _open(self.file, self._footer()) as reader:
            wanted = Selection(self.file, reader, self._groups(reader.metadata), request)
            footer_bytes = recent_footer(self.file, self._limits).held_bytes
            return footer_bytes + self._decoding_bytes(reader, wanted, request)

    def _decoding_bytes(self, reader: Any, wanted: Selection, request: Request) -> int:
        large = _large_pages(wanted)
        if wanted.n_leaves <= _WIDE:
            # Column by column, so that the same few megabytes serve for all.
            return sum(
                large.get(name) or measured_bytes(wanted.decode(reader, [name]))
                for name in wanted.names
            )
        size = self._footprint(wanted)
        if self._needs_windows(wanted, request):
            held = size.window_bytes(min(request.threads, _MOST_WINDOW_THREADS))
        else:
            held = self._paged_bytes(size)
        return held + sum(large.values())

    def split(self, count: int) -> list[Self]:
        """Whole row groups. Their sizes are judged by their lengths."""
        with self.reporting():
            footer = self._footer()
            refuse_concatenated(self.file, footer)
        groups = self._groups(footer)
        starts = [0, *accumulate(_lengths(footer, groups))]
        n_rows = max(1, starts[-1])

        def part_with_middle_of(index: int) -> int:
            return (starts[index] + starts[index + 1]) // 2 * count // n_rows

        parts = []
        for _, members in groupby(range(len(groups)), part_with_middle_of):
            indices = list(members)
            first, stop = indices[0], indices[-1] + 1
            parts.append(self._part(groups, starts, first, stop))
        return parts or [self]

    def runs(self, names: Sequence[str], judge: Judge) -> list[tuple[Input, bool]]:
        """Whole row groups."""
        from streamclust.io.formats.statistics import bounds_of

        with self.reporting(), self._open_for(Request()) as reader:
            footer, schema = reader.metadata, table_schema(reader.schema_arrow)
            groups = self._groups(footer)
            stored = Selection(self.file, reader, groups, Request(verbatim=tuple(names)))
            bounds = {
                name: bounds_of(footer, groups, stored.leaves([name])[0], schema.field(name).type)
                for name in stored.names
            }
        starts = [0, *accumulate(_lengths(footer, groups))]
        runs: list[tuple[Input, bool]] = []
        first = 0
        for verdict, members in groupby(judge(bounds, len(groups)).tolist()):
            stop = first + len(list(members))
            runs.append((self._part(groups, starts, first, stop), verdict))
            first = stop
        return runs

    def _part(self, groups: range, starts: Sequence[int], first: int, stop: int) -> Self:
        part = copy.copy(self)
        part._row_groups = groups[first:stop]
        part._n_rows = starts[stop] - starts[first]
        part.first_row = self.first_row + starts[first]
        part.size = max(1, (self.size or 0) * part._n_rows // max(1, starts[-1]))
        return part

    def _count_rows(self) -> int:
        if self._n_rows is None:
            footer = self._footer()
            self._n_rows = sum(_lengths(footer, self._groups(footer)))
        return self._n_rows

    def _stored_schema(self) -> pa.Schema:
        with _open(self.file, self._footer()) as reader:
            return table_schema(reader.schema_arrow)

    def _stored_chunks(self, request: Request) -> Generator[Chunk]:
        yield from self._chunks(request)
        if not (request.peek or self._row_groups):
            forget_footer()  # a large one would be in the way of the clustering

    def _chunks(self, request: Request) -> Generator[Chunk]:
        with self._open_for(request) as reader:
            groups = self._groups(reader.metadata)
            starts = [0, *accumulate(_lengths(reader.metadata, groups))]
            n_rows = self._n_rows = starts.pop()
            if n_rows == 0:
                return
            first = bisect.bisect_right(starts, min(request.skippable, n_rows - 1)) - 1
            rows_done = passed_over = starts[first]
            wanted = Selection(self.file, reader, groups[first:], request)
            self._require_pages(wanted)
            read = self._by_windows if self._needs_windows(wanted, request) else self._by_pages
            with contextlib.closing(read(reader, wanted, request)) as batches:
                for batch in batches:
                    rows_done += len(batch)
                    yield Chunk(batch, rows_done / n_rows, passed_over=passed_over)
                    passed_over = 0
            if rows_done != n_rows:
                raise ValueError(f"it promises {n_rows:,} rows and holds {rows_done:,}")

    def _require_pages(self, wanted: Selection) -> None:
        if held := sum(_large_pages(wanted).values()):
            self._limits.require_to_read(
                held + recent_footer(self.file, self._limits).held_bytes,
                f"The pages of long text in {self.name} take {held / 1e6:.0f}MB to read; with "
                "shorter row groups they would take less.",
            )

    def _by_pages(
        self, reader: Any, wanted: Selection, request: Request
    ) -> Generator[pa.RecordBatch]:
        threads = request.threads if self._count_rows() > wanted.chunk_rows else 1
        if threads > 1 and wanted.decodes_quickly:
            threads //= 2  # whoever takes the rows has more use for the other cores
        # Text is decoded in shorter steps than numbers, and so apart from them.
        texts = set(wanted.texts)
        kinds = [[name for name in wanted.names if name not in texts], wanted.texts]
        column_sets = [
            columns
            for names in filter(None, kinds)
            for columns in shares(
                names, min(len(names), -(-threads * len(names) // len(wanted.names)))
            )
        ]
        if len(column_sets) <= 1:
            yield from wanted.decode(reader, wanted.names)
            return
        with self._readers(reader, len(column_sets)) as readers, contextlib.ExitStack() as stack:
            decoders = map(wanted.decode, readers, column_sets)
            streams = [read_ahead(decoder, int(threads > 1)) for decoder in decoders]
            yield from wanted.zipped([stack.enter_context(contextlib.closing(s)) for s in streams])

    def _by_windows(
        self, reader: Any, wanted: Selection, request: Request
    ) -> Generator[pa.RecordBatch]:
        longest = sorted(wanted.texts, key=lambda name: wanted.text_sizes[name].row_bytes)
        paged = [name for name in wanted.texts if name in longest[-_MOST_PAGED_TEXTS:]]
        others = [name for name in wanted.names if name not in paged]
        if not paged or not others:
            yield from (
                wanted.decode(reader, paged) if paged else self._windows(reader, wanted, request)
            )
            return
        with (
            _open(self.file, reader.metadata) as own,
            contextlib.closing(self._windows(reader, wanted.only(others), request)) as windows,
        ):
            yield from wanted.zipped([windows, wanted.decode(own, paged)])

    def _windows(
        self, reader: Any, wanted: Selection, request: Request
    ) -> Generator[pa.RecordBatch]:
        size = self._footprint(wanted)
        rows = min(size.window_rows, request.rows) if request.peek else size.window_rows
        with self._readers(reader, min(request.threads, _MOST_WINDOW_THREADS)) as readers:
            for window in read_windows(readers, wanted, size.slab_leaves, rows):
                is_short = request.peek or len(window) <= wanted.chunk_rows // 4
                yield from [window] if is_short else in_chunks(window, wanted.chunk_rows)
                del window  # before the next is decoded

    def _needs_windows(self, wanted: Selection, request: Request) -> bool:
        if request.peek and wanted.n_leaves > 1 and wanted.chunk_rows == request.rows:
            return True  # one window serves, and its slabs take turns with the same memory
        if wanted.n_leaves <= _WIDE:
            return False
        size = self._footprint(wanted)
        if request.peek:
            return size.page_bytes > _PEEKED_PAGES_BYTES
        return self._paged_bytes(size) > max(self._most_page_bytes, size.window_bytes(1))

    def _footprint(self, wanted: Selection) -> Footprint:
        return footprint(wanted, _buffer_bytes(self.file))

    def _paged_bytes(self, size: Footprint) -> int:
        all_rows = size.decoded_bytes * self._count_rows() // size.n_rows
        return size.page_bytes + min(all_rows, CHUNKS_IN_FLIGHT * chunk_bytes(size.n_leaves))

    def _groups(self, footer: Any) -> range:
        return self._row_groups or range(footer.num_row_groups)

    def _footer(self) -> Any:
        return recent_footer(self.file, self._limits).metadata

    @contextlib.contextmanager
    def _open_for(self, request: Request) -> Iterator[Any]:
        """A scan of the whole file reads the footer anew, and so sees if the file has changed."""
        if not (request.peek or self._row_groups):
            forget_footer()
            refuse_concatenated(self.file, self._footer())
        with _open(self.file, self._footer()) as reader:
            yield reader

    @contextlib.contextmanager
    def _readers(self, first: Any, count: int) -> Iterator[list[Any]]:
        """One for each of `count` threads."""
        with contextlib.ExitStack() as stack:
            others = (_open(self.file, first.metadata) for _ in range(count - 1))
            yield [first, *map(stack.enter_context, others)]


@contextlib.contextmanager
def _open(file: File, footer: Any) -> Iterator[Any]:
    """The file's reader, which takes leaves by number: a column's name may be ambiguous."""
    with file.open_seekable() as stored:
        yield parquet.ParquetFile(
            stored,
            metadata=footer,
            pre_buffer=False,  # or it holds all of the file that it has read
            buffer_size=_buffer_bytes(file),
            page_checksum_verification=True,
            arrow_extensions_enabled=False,  # so that JSON and UUIDs are plain text and bytes
        ).reader


def _large_pages(wanted: Selection) -> dict[str, int]:
    """What the columns of long text hold, as their pages' headers tell without unpacking them."""
    return {
        name: _PAGE_WASTE * (size.page_bytes + CHUNKS_IN_FLIGHT * CHUNK_BYTES)
        for name, size in wanted.text_sizes.items()
        if size.page_bytes
    }


def _buffer_bytes(file: File) -> int:
    return _REQUEST_BYTES if file.is_remote else _READ_BUFFER_BYTES


def _lengths(footer: Any, groups: range) -> list[int]:
    """These give the number of rows too: some writers leave the file's own count at 0."""
    return [footer.row_group(group).num_rows for group in groups]
