"""Whether the last row of a CSV file holds the totals of the others."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from streamclust.arrays import Floats
from streamclust.io.buffers import to_numpy
from streamclust.io.formats.text import Block
from streamclust.io.inputs import Chunk
from streamclust.io.schemas import decimal_mark, is_untyped
from streamclust.io.spelling import read_spelled

_LABEL = re.compile(rb"(?i)\W*(?:(?:grand |sub)?tota+l[se]?|sum(?:a|me)?|somme|gesamt\w*)\b")
_MOST_NOTES = 10  # lines below a table; more are rather rows that lack their values
_ROUNDING = 0.01  # a sheet sums its exact values, but saves them as they are shown


def without_notes(text: bytes, delimiter: str) -> tuple[bytes, int]:
    """Up to its last row, and the number of notes below that: lines with only a first cell."""
    filler, mark = f"{delimiter} \t\r\n".encode(), re.escape(delimiter.encode())
    note = re.compile(rb'(?:"[^"\r\n]*"|[^"\r\n%b]*)%b[%b \t]*(?:[\r\n]|$)' % (mark, mark, mark))
    rows, count = text.rstrip(filler), 0
    while rows and count < _MOST_NOTES and note.match(text, start := _last_line(rows)):
        rows, count = rows[:start].rstrip(filler), count + 1
    return rows, count


def find_label(block: Block, delimiter: str) -> int:
    """If a word such as Total labels the last row, its place from the end, counting notes; or 0."""
    rows, n_notes = without_notes(bytes(block.data), delimiter)
    *cells, last = rows[_last_line(rows) :].split(delimiter.encode())
    return n_notes + 1 if any(map(_LABEL.match, cells or [last])) else 0


def _last_line(text: bytes) -> int:
    return max(text.rfind(b"\n"), text.rfind(b"\r")) + 1


def ends_with_totals(chunks: Iterable[Chunk], names: Sequence[str]) -> bool | None:
    """Whether most numbers of the last row are their columns' sums, or means beside those.

    None if only some are, or if all exceed the rest, as the totals of subtotals or hidden rows do.
    """
    sums, counts = np.zeros((2, len(names)))
    last, largest = np.full((2, len(names)), np.nan)
    for chunk in chunks:
        values = np.column_stack([_numbers(chunk.data, name) for name in names])
        values = np.vstack([last, values[~np.isnan(values).all(axis=1)]])  # no notes or filler
        above, last = values[:-1], values[-1]
        sums += above.sum(axis=0, where=np.isfinite(above))
        counts += np.isfinite(above).sum(axis=0)
        largest = np.fmax.reduce(np.vstack([largest, above]))
    telling = np.isfinite(last) & (counts > 0) & ((last != 0) | (sums != 0))
    is_sum = np.isclose(last, sums, rtol=_ROUNDING)[telling]
    is_mean = np.isclose(last * counts, sums, rtol=_ROUNDING)[telling]
    if is_sum.any():
        return True if (is_sum | is_mean).mean() > 0.5 else None
    return None if telling.any() and (last > largest)[telling].all() else False


def _numbers(batch: pa.RecordBatch, name: str) -> Floats:
    if is_untyped(field := batch.schema.field(name)):
        return read_spelled(batch[name], decimal_mark(field)).numbers
    return to_numpy(batch[name])
