"""Batches with categorical columns. Each batch codes its own values, so readers keep no state."""

import contextlib
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from streamclust.arrays import as_rows
from streamclust.errors import InputError
from streamclust.io.batches import Batch, read_batches, reading_bytes
from streamclust.io.buffers import to_numpy
from streamclust.io.layout import Layout
from streamclust.io.schemas import is_bare
from streamclust.io.source import Source
from streamclust.io.values import plain, without_views
from streamclust.messages.wording import counted, quote

_CELL_BYTES = 128  # a value as Arrow holds it in a few batches, and at worst as a Python object


def read_coded_batches(
    source: Source, layout: Layout, *, keep: Sequence[str] = (), **settings: Any
) -> Generator[Batch]:
    """As `read_batches`. In `rows`, each categorical column holds positions in `legend`."""
    numeric, names = layout.numeric, layout.categorical
    for item in source.inputs if layout.array_width else ():
        if is_bare(schema := item.schema()) and len(schema) != layout.array_width:
            found = counted(len(schema), "column")
            raise InputError(f"{item.name} has {found}; expected {layout.array_width:,}.")
    if (fill := settings.get("fill")) is not None:
        settings["fill"] = fill[: numeric.width]
    batches = read_batches(source, numeric, keep=[*keep, *names], **settings)
    with contextlib.closing(batches):
        for batch in batches:
            assert batch.kept is not None
            rows = np.empty((len(batch.rows), layout.width), batch.rows.dtype)
            rows[:, : numeric.width] = batch.rows
            legend = []
            for index, name in enumerate(names, numeric.width):
                rows[:, index], values = encoded(batch.kept.column(name).chunks, name)
                legend.append(values)
            yield replace(
                batch,
                rows=as_rows(rows),
                legend=legend,
                missing_counts=np.pad(batch.missing_counts, (0, len(names))),
                kept=batch.kept.select(list(dict.fromkeys(keep))) if keep else None,
            )


def coded_reading_bytes(
    source: Source,
    layout: Layout,
    batch_rows: int,
    keep: Sequence[str] = (),
    chunk_rows: int | None = None,
) -> int:
    names = layout.categorical
    own = batch_rows * (_CELL_BYTES * len(names) + 16 * layout.width)
    return own + reading_bytes(
        source, layout.numeric, batch_rows, [*keep, *names], None, chunk_rows
    )


def encoded(chunks: Sequence[pa.Array], name: str) -> tuple[Any, list[Any]]:
    """A code for each cell, and the value of each code. The chunks are of one type."""
    cells = pa.concat_arrays([without_views(plain(chunk)) for chunk in chunks])
    if cells.null_count == len(cells):
        return np.zeros(len(cells), np.int32), [None]
    if pa.types.is_nested(cells.type):
        raise InputError(f"Column {quote(name)} holds nested values; expected categories.")
    if pa.types.is_float16(cells.type):
        cells = cells.cast(pa.float32())
    coded = cells.dictionary_encode(null_encoding="encode")
    return to_numpy(coded.indices), coded.dictionary.to_pylist()
