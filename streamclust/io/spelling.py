"""Numbers as people and spreadsheets spell them. Cells that Arrow can parse never come here."""

import contextlib
import functools
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamclust.arrays import Flags, Floats
from streamclust.io.buffers import to_arrow, to_flags, to_numpy
from streamclust.io.values import plain, without_views

BLANKS = (
    *("", "-", "--", "?", ".", "\\N", "NA", "N/A", "n/a", "na", "<NA>", "NULL", "null", "None"),
    *("NaN", "nan", "#N/A", "#NA", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NULL!"),
)

_CURRENCIES = "$€£¥₹"
_INFINITY = "(?i:[-+]?inf(?:inity)?)"
_SPACES = " \t\r\n\u00a0\u202f"
_GAPS = " '\u00a0\u202f\u2019"  # these part thousands whatever the decimal mark
_THOUSANDS = {".": "," + _GAPS, ",": "." + _GAPS, "": _GAPS}  # "" is a mark not yet seen


class Spelled(NamedTuple):
    numbers: Floats  # NaN where a cell is not a number
    words: Flags  # cells with no digit, other than the usual ways to write a blank
    garbled: Flags  # cells with digits that make no number, like "12 kg"
    currencies: str = ""  # the symbols that the numbers have


def read_spelled(cells: pa.Array, mark: str) -> Spelled:
    cells = without_views(plain(cells))
    nowhere = np.zeros(len(cells), bool)
    for kind in [pa.bool_()] if mark == "," else [pa.float64(), pa.bool_()]:
        with contextlib.suppress(pa.ArrowInvalid):
            cells[:16].cast(kind)  # a cast that fails is slow on every cell, so try a few first
            return Spelled(to_numpy(cells.cast(kind).cast(pa.float64())), nowhere, nowhere)

    def matches(pattern: str) -> Flags:
        return matching(cells, f"^[{_SPACES}]*(?:{pattern})[{_SPACES}]*$")

    is_number = matches(f"{number_pattern(mark)}|{_INFINITY}")
    numbers = np.full(len(cells), np.nan)
    amounts = cells.filter(to_arrow(is_number))
    numbers[is_number] = _values(amounts, mark)
    text = bytes(amounts.buffers()[2] or b"")
    currencies = "".join(symbol for symbol in _CURRENCIES if symbol.encode() in text)
    other = ~is_number & to_flags(cells.is_valid())
    if not other.any():
        return Spelled(numbers, nowhere, nowhere, currencies)
    numbers[matches("(?i:true)")] = 1
    numbers[matches("(?i:false)")] = 0
    other &= np.isnan(numbers) & ~matches(f"(?i:{'|'.join(map(re.escape, BLANKS))}|[-+]nan)")
    has_digit = matching(cells, r"\p{Nd}")
    return Spelled(numbers, other & ~has_digit, other & has_digit, currencies)


def matching(cells: pa.Array, pattern: str) -> Flags:
    import pyarrow.compute as pc

    return to_flags(pc.match_substring_regex(cells, pattern))


def looks_like_number(cell: str) -> bool:
    """With either decimal mark."""
    return _any_number().fullmatch(cell) is not None


def cell_text(cells: pa.Array, row: int) -> str:
    stored: bytes = without_views(plain(cells[row : row + 1]))[0].as_buffer().to_pybytes()
    return stored.decode(errors="replace")


@functools.cache
def _any_number() -> re.Pattern[str]:
    return re.compile("|".join([*map(number_pattern, ".,"), _INFINITY, "(?i:true|false)"]))


def _values(cells: pa.Array, mark: str) -> Floats:
    """Of cells that match the pattern of a number."""
    import pyarrow.compute as pc

    trimmings = f"[{_THOUSANDS[mark]}{_SPACES}{_CURRENCIES}%()]|-[{_SPACES}]*$"
    digits = pc.replace_substring_regex(cells, trimmings, "")
    digits = pc.replace_substring(pc.replace_substring(digits, ",", "."), "\u2212", "-")
    digits = pc.replace_substring_regex(digits, "^-?$", "0")
    sizes = to_numpy(digits.cast(pa.float64())) / np.where(matching(cells, "%"), 100, 1)
    return np.asarray(np.where(matching(cells, rf"\(|-[{_SPACES}]*$"), -sizes, sizes))


def number_pattern(mark: str) -> str:
    """For both Python's and Arrow's regular expressions. Accountants write -5 as (5) or 5-,
    and 0 as $-. India groups the digits above a thousand in twos."""
    sign, gap = "[-+\u2212]", "[ \u00a0\u202f]*"
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if mark == "." else ""
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{_THOUSANDS[mark]}][0-9]{{3}})+{lakhs})"
    point, symbol = re.escape(mark or "."), f"[{_CURRENCIES}]"
    size = f"(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?"
    amount = f"(?:{symbol}{gap}{size}|{size}(?:{gap}[{_CURRENCIES}%])?)"
    after_symbol = rf"{symbol}{gap}(?:{sign}{size}|\({size}\)|-)"
    return rf"{sign}?{amount}|\({amount}\)|{amount}-|{after_symbol}|-{gap}{symbol}"
