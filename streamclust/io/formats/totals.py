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
    """Whether the last row has the columns' sums, or means beside them. None unless most fit."""
    sums, counts, last = np.zeros((3, len(names)))
    for chunk in chunks:
        values = np.column_stack([_numbers(chunk.data, name) for name in names])
        values = values if chunk.blank is None else values[~chunk.blank]
        values[~np.isfinite(values)] = np.nan
        sums += np.nansum(values, axis=0)
        counts += np.isfinite(values).sum(axis=0)
        last = values[-1] if len(values) else last
    telling = np.isfinite(last) & (counts > 1) & ((last != 0) | (sums != 0))
    last, above, counts = last[telling], (sums - last)[telling], counts[telling] - 1
    is_sum = np.isclose(last, above, rtol=_ROUNDING)
    if not is_sum.any():
        return False
    fits = is_sum | np.isclose(last, above / counts, rtol=_ROUNDING)
    return True if 2 * fits.sum() > len(fits) else None


def _numbers(batch: pa.RecordBatch, name: str) -> Floats:
    if is_untyped(field := batch.schema.field(name)):
        return read_spelled(batch[name], decimal_mark(field)).numbers
    return to_numpy(batch[name])
