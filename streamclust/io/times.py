"""Dates and times of any Arrow type, or as ISO 8601 text, as seconds on the local clock."""

import numpy as np
import pyarrow as pa
from pyarrow import types

from streamclust.arrays import Floats
from streamclust.io.buffers import to_numpy
from streamclust.io.spelling import cell_text
from streamclust.io.values import TEXT, CellError, kind_of, plain, without_views
from streamclust.messages.wording import quote

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_OFFSET = r"(:[0-9]{2}(?:\.[0-9]+)?) ?(Z|UTC|[-+][0-9]{2}(?::?[0-9]{2})?)$"


def zone_of(kind: pa.DataType) -> str | None:
    return getattr(kind, "tz", None)


def as_seconds(cells: pa.Array, zone: str | None) -> Floats:
    """Since 1970, and NaN for null. A time that has a zone is converted to `zone`, if given."""
    cells = without_views(plain(cells))
    if cells.null_count == len(cells):
        return np.full(len(cells), np.nan)
    if kind_of(cells.type) == TEXT:
        return _parsed(cells, zone)
    if types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    if not hasattr(cells.type, "unit"):
        raise CellError(0, f"found {kind_of(cells.type)}; expected dates or times.")
    if (own := zone_of(cells.type)) and (zone or own) not in ("UTC", "+00:00"):
        import pyarrow.compute as pc

        cells = pc.local_timestamp(cells.cast(pa.timestamp(cells.type.unit, zone or own)))
    ticks = cells.view(pa.int32() if cells.type.bit_width == 32 else pa.int64())
    seconds: Floats = to_numpy(ticks) / _PER_SECOND[cells.type.unit]
    return seconds


def _parsed(texts: pa.Array, zone: str | None) -> Floats:
    """A cell without a digit is missing. With no `zone`, the clock is taken as it is written."""
    import pyarrow.compute as pc

    cells = pc.if_else(
        pc.match_substring_regex(texts, "[0-9]"), pc.utf8_trim_whitespace(texts), None
    )
    cells = pc.replace_substring_regex(cells, "^([0-9]{2}:)", r"1970-01-01 \1")  # a time of day
    try:
        written = pc.replace_substring_regex(cells, _OFFSET, r"\1")
        seconds = as_seconds(_cast(written, None), None)
        if zone is None:
            return seconds
        zoned = pc.if_else(
            pc.equal(cells, written), None, pc.replace_substring_regex(cells, _OFFSET, r"\1\2")
        )
        local = as_seconds(_cast(pc.replace_substring(zoned, "UTC", "Z"), "UTC"), zone)
        return np.where(np.isnan(local), seconds, local)
    except pa.ArrowInvalid:
        row = _first_unreadable(written)
    problem = f"{quote(cell_text(texts, row))} is not a date or a time like 2024-01-31 18:30:00."
    raise CellError(row, f"{problem} Write them in that order, or save the table as Parquet.")


def _cast(texts: pa.Array, zone: str | None) -> pa.Array:
    """Nanoseconds would reach only the years 1678 to 2261, so their digits are cut off."""
    import pyarrow.compute as pc

    return pc.replace_substring_regex(texts, r"(\.[0-9]{6})[0-9]+", r"\1").cast(
        pa.timestamp("us", zone)
    )


def _first_unreadable(texts: pa.Array) -> int:
    start, stop = 0, len(texts)
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            _cast(texts[start:middle], None)
            start = middle
        except pa.ArrowInvalid:
            stop = middle
    return start
