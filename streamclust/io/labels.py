"""Write one label row for each input row, encoding in the background."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.errors import OutputError
from streamclust.feedback import listener
from streamclust.io.batches import LABEL_GROUP_BYTES, Batch
from streamclust.io.buffers import to_arrow
from streamclust.io.encoders import ENCODERS, Encoder, fits_csv
from streamclust.io.kept import as_kept_type, free_names, kept_fields
from streamclust.io.outputs import PathLike, atomic_output, check_output, reporting_output
from streamclust.io.privacy import PUBLIC, Privacy
from streamclust.io.source import Source
from streamclust.kernels.threads import holding_a_core, thread_count
from streamclust.messages.message import Message
from streamclust.messages.wording import printable, quote

_STANDARD_OUTPUT = "-"


def check_labels(destination: PathLike | None, source: Source, keep: Sequence[str] = ()) -> None:
    """Refuse, before the scan, labels that could not be written."""
    suffix = _suffix(destination)
    if destination is not None:
        name = os.fspath(destination)
        is_folder = goes_to_folder(destination, source)
        if name != _STANDARD_OUTPUT:
            check_output(name, source.paths, is_folder)
        if suffix not in ENCODERS and not is_folder:
            raise OutputError(
                f"Cannot tell a format from the name {printable(name)}. End it in one of "
                f"{', '.join(ENCODERS)}, or give - for standard output."
            )
        if source.is_sharded and not is_folder:
            listener().note(
                Message(
                    "Labels in this format are one file, for which this machine reads all rows. "
                    "The workers write .parquet themselves.",
                    kind="local-labelling",
                )
            )
    for column in kept_fields(source, keep):
        if suffix in (".csv", ".tsv") and not fits_csv(column.type):
            raise OutputError(
                f"The kept column {quote(column.name)} holds {printable(str(column.type))}, which "
                "CSV cannot. Write the labels as .parquet or .arrow."
            )


def goes_to_folder(destination: PathLike, source: Source) -> bool:
    """Whether the labels are a folder of Parquet files, one for each shard."""
    return source.is_sharded and _suffix(destination) in ("", ".parquet")


def renumbered(labels: pa.Table, first_row: int) -> pa.Table:
    numbers = np.arange(first_row, first_row + len(labels), dtype=np.int64)
    return labels.set_column(0, "row", to_arrow(numbers))


def renumber_labels(path: Path, first_row: int) -> None:
    """Let the rows in a Parquet file of labels count from `first_row`."""
    from pyarrow.parquet import ParquetFile

    with (
        _opened(str(path)) as sink,
        ParquetFile(path, pre_buffer=False) as stored,
        ENCODERS[".parquet"](sink, stored.schema_arrow) as encode,
    ):
        for group in range(stored.num_row_groups):
            labels = stored.read_row_group(group, use_threads=False)
            encode(renumbered(labels, first_row))
            first_row += len(labels)


class LabelWriter:
    """A context manager. A file appears only when the block ends well.

    `destination` is a path, "-" for CSV on standard output, or None to collect into `table`. It
    must have passed `check_labels`.
    """

    def __init__(
        self,
        destination: PathLike | None,
        kept: Sequence[pa.Field] = (),
        privacy: Privacy = PUBLIC,
    ) -> None:
        self._destination = None if destination is None else os.fspath(destination)
        self._kept = kept
        self._waiting: list[pa.Table] = []
        self._waiting_bytes = 0
        self._names: list[str] = []
        self._writing: Future[None] | None = None
        self._encoder: Encoder | None = None  # opened by the first table, which gives the schema
        self._encoding = contextlib.ExitStack()
        self._pool = ThreadPoolExecutor(1, "streamclust-labels")
        self._sink: Any = None
        self._lifetime = self._open(privacy)

    def __enter__(self) -> Self:
        self._lifetime.__enter__()
        return self

    def __exit__(self, *raised: Any) -> None:
        self._lifetime.__exit__(*raised)

    @property
    def kept_names(self) -> list[str]:
        return [column.name for column in self._kept]

    @property
    def table(self) -> pa.Table | None:
        is_collected = self._destination is None and self._waiting
        return pa.concat_tables(self._waiting) if is_collected else None

    def write(self, batch: Batch, columns: Mapping[str, NDArray[Any]], **added: pa.Array) -> None:
        """Add a batch's labels. Each array has a value for every row; unusable rows get null.

        The `added` ones have values for the usable rows alone. All are written later,
        so the caller must leave them as they are.
        """
        numbers = np.arange(batch.first_row, batch.first_row + len(batch.rows), dtype=np.int64)
        kept = [as_kept_type(batch.kept, column) for column in self._kept]
        results = [to_arrow(values, batch.usable) for values in columns.values()]
        if added and batch.usable is not None:
            positions = to_arrow(np.cumsum(batch.usable) - 1, batch.usable)
            added = {name: values.take(positions) for name, values in added.items()}
        self._add([to_arrow(numbers), *kept, *results, *added.values()], [*columns, *added])
        if self._destination is not None and self._waiting_bytes >= LABEL_GROUP_BYTES:
            self._flush()

    def _add(self, arrays: list[Any], result_names: list[str]) -> None:
        if not self._names:
            kept_names = free_names(self.kept_names, taken=["row", *result_names])
            self._names = ["row", *kept_names, *result_names]
        self._waiting.append(pa.Table.from_arrays(arrays, self._names))
        self._waiting_bytes += self._waiting[-1].nbytes

    def _flush(self) -> None:
        table = pa.concat_tables(self._waiting)
        self._waiting = []
        self._waiting_bytes = 0
        self._wait()
        self._writing = self._pool.submit(self._encode, table)
        if thread_count() == 1:
            self._wait()

    def _wait(self) -> None:
        if self._writing is not None:
            self._writing.result()

    @holding_a_core()
    def _encode(self, table: pa.Table) -> None:
        if self._encoder is None:
            start = ENCODERS[_suffix(self._destination)]
            self._encoder = self._encoding.enter_context(start(self._sink, table.schema))
        self._encoder(table)

    @contextlib.contextmanager
    def _open(self, privacy: Privacy) -> Iterator[None]:
        with _opened(self._destination, privacy) as self._sink, self._encoding, self._pool:
            yield
            if not self._names:  # no rows came, but the file still needs its columns
                kinds = [pa.int64(), *(c.type for c in self._kept), pa.int32(), pa.float64()]
                self._add([pa.nulls(0, kind) for kind in kinds], ["cluster", "distance"])
            if self._destination is not None and self._waiting:
                self._flush()
            self._wait()


@contextlib.contextmanager
def _opened(destination: str | None, privacy: Privacy = PUBLIC) -> Iterator[Any]:
    if destination is None:
        yield None
    elif destination == _STANDARD_OUTPUT:
        with reporting_output("the labels to standard output"):
            sys.stdout.flush()
            yield sys.stdout.buffer
    else:
        with (
            atomic_output(destination, privacy) as temporary,
            pa.OSFile(str(temporary), "wb") as file,
        ):
            yield file


def _suffix(destination: PathLike | None) -> str:
    return ".csv" if destination == _STANDARD_OUTPUT else Path(destination or "").suffix.lower()
