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
_ROUNDING = 0.01  # a sheet sums its exact values, but saves them as they are shown


def ends_with_a_label(block: Block, delimiter: str) -> bool:
    """Whether the last line that holds anything opens with a word such as Total."""
    text = bytes(block.data).rstrip(f'{delimiter} \t"\r\n'.encode())
    return _LABEL.match(text, max(text.rfind(b"\n"), text.rfind(b"\r")) + 1) is not None


def ends_with_totals(chunks: Iterable[Chunk], names: Sequence[str]) -> bool | None:
    """Whether most numbers of the last row are their columns' sums, or means beside those.

    None if only some are, or if all exceed the rest, as the totals of subtotals or hidden rows do.
    """
    sums, counts = np.zeros((2, len(names)))
    last, largest = np.full((2, len(names)), np.nan)
    for chunk in chunks:
        values = np.column_stack([_numbers(chunk.data, name) for name in names])
        values = np.vstack([last, values if chunk.blank is None else values[~chunk.blank]])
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
