"""Numbers as people and spreadsheets spell them. Cells that Arrow can parse never come here."""

import contextlib
import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamclust.arrays import Flags, Floats
from streamclust.io.buffers import to_arrow, to_flags, to_numpy
from streamclust.io.inputs import Caveat
from streamclust.io.values import plain, without_views
from streamclust.wording import quote

BLANKS = (
    *("", "-", "--", "?", ".", "\\N", "NA", "N/A", "n/a", "na", "<NA>", "NULL", "null", "None"),
    *("NaN", "nan", "#N/A", "#NA", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NULL!"),
)

_CURRENCIES = "$€£¥₹"
_INFINITY = "(?i:[-+]?inf(?:inity)?)"
_SPACES = " \t\r\n\u00a0\u202f"
_GAPS = " '\u00a0\u202f\u2019"  # these part thousands whatever the decimal mark
_THOUSANDS = {".": "," + _GAPS, ",": "." + _GAPS, "": _GAPS}  # "" is a mark not yet seen
_ENOUGH_CLUES = 100


class DoubtfulMarkError(Exception):
    def __init__(self, cell: str) -> None:
        super().__init__(
            f"{quote(cell)} may hold a decimal mark or a thousands separator. "
            "Name the decimal mark with --decimal . or --decimal ,"
        )
        self.cell = cell


class Spelled(NamedTuple):
    numbers: Floats  # NaN where a cell is not a number
    words: Flags  # cells with no digit, other than the usual ways to write a blank
    garbled: Flags  # cells with digits that make no number, like "12 kg"


def read_spelled(cells: pa.Array, mark: str) -> Spelled:
    import pyarrow.compute as pc

    cells = without_views(plain(cells))
    nowhere = np.zeros(len(cells), bool)
    for kind in [pa.bool_()] if mark == "," else [pa.float64(), pa.bool_()]:
        with contextlib.suppress(pa.ArrowInvalid):
            cells[:16].cast(kind)  # a cast that fails is slow on every cell, so try a few first
            return Spelled(to_numpy(cells.cast(kind).cast(pa.float64())), nowhere, nowhere)

    def matches(pattern: str) -> Flags:
        return to_flags(pc.match_substring_regex(cells, f"^[{_SPACES}]*(?:{pattern})[{_SPACES}]*$"))

    is_number = matches(f"{_number_pattern(mark)}|{_INFINITY}")
    numbers = np.full(len(cells), np.nan)
    numbers[is_number] = _values(cells.filter(to_arrow(is_number)), mark)
    other = ~is_number & to_flags(cells.is_valid())
    if not other.any():
        return Spelled(numbers, nowhere, nowhere)
    numbers[matches("(?i:true)")] = 1
    numbers[matches("(?i:false)")] = 0
    other &= np.isnan(numbers) & ~matches(f"(?i:{'|'.join(map(re.escape, BLANKS))}|[-+]nan)")
    has_digit = to_flags(pc.match_substring_regex(cells, r"\p{Nd}"))
    return Spelled(numbers, other & ~has_digit, other & has_digit)


def excuse(column: str, cell: str) -> Caveat:
    """For a garbled cell that --bad-numbers lets pass."""
    return Caveat(
        "bad numbers",
        f"Values that are not numbers, such as {quote(cell)} in column {quote(column)}, count as "
        "missing (--bad-numbers).",
    )


def looks_like_number(cell: str) -> bool:
    """With either decimal mark."""
    return _any_number().fullmatch(cell) is not None


def is_plain(cell: str, mark: str) -> bool:
    """Whether Arrow can parse it as a number or a blank."""
    return cell in BLANKS or _plain_number(mark).fullmatch(cell) is not None


def find_mark(columns: Sequence[Sequence[str]], delimiter: str) -> str:
    """The decimal mark that the cells need, or "" if they hold none. 1.234 reads both ways."""
    with_point, with_comma = (re.compile(_number_pattern(mark)).fullmatch for mark in ".,")
    clues = {".": 0, ",": 0}
    doubtful = []  # for each column that reads both ways: such a cell, and whether all are such
    shows_thousands = False
    for cells in columns:
        unclear = []
        for cell in (cell for cell in cells if "." in cell or "," in cell):
            point, comma = with_point(cell.strip()), with_comma(cell.strip())
            if point and comma:
                unclear.append(cell)
            elif point or comma:
                clues["." if point else ","] += 1
                shows_thousands |= ("," if point else ".") in cell
                if abs(clues["."] - clues[","]) >= _ENOUGH_CLUES:  # the rest will not turn it
                    break
        else:
            if unclear:
                doubtful.append((unclear[0], len(unclear) == sum(c not in BLANKS for c in cells)))
    mark = max(clues, key=clues.__getitem__) if any(clues.values()) else ""
    for cell, is_every_cell in doubtful:
        if not mark and ("," in cell or delimiter == ";"):
            raise DoubtfulMarkError(cell)
        # Three decimals throughout may come from a program that writes the other mark.
        is_foreign = mark not in cell and (mark == "," or delimiter == ";")
        if is_foreign and is_every_cell and not shows_thousands:
            raise DoubtfulMarkError(cell)
    return mark or ("." if doubtful else "")


def cell_text(cells: pa.Array, row: int) -> str:
    stored: bytes = without_views(plain(cells[row : row + 1]))[0].as_buffer().to_pybytes()
    return stored.decode(errors="replace")


@functools.cache
def _any_number() -> re.Pattern[str]:
    return re.compile("|".join([*map(_number_pattern, ".,"), _INFINITY, "(?i:true|false)"]))


@functools.cache
def _plain_number(mark: str) -> re.Pattern[str]:
    return re.compile(f"[-+]?{_size_pattern('[0-9]+', mark)}")


def _values(cells: pa.Array, mark: str) -> Floats:
    """Of cells that match the pattern of a number."""
    import pyarrow.compute as pc

    trimmings = f"[{_THOUSANDS[mark]}{_SPACES}{_CURRENCIES}%()]|-[{_SPACES}]*$"
    digits = pc.replace_substring_regex(cells, trimmings, "")
    digits = pc.replace_substring(pc.replace_substring(digits, ",", "."), "\u2212", "-")
    is_debit = to_flags(pc.match_substring_regex(cells, rf"\(|-[{_SPACES}]*$"))
    is_percent = to_flags(pc.match_substring(cells, "%"))
    sizes = to_numpy(digits.cast(pa.float64())) / np.where(is_percent, 100, 1)
    values: Floats = np.where(is_debit, -sizes, sizes)
    return values


def _number_pattern(mark: str) -> str:
    """For both Python's and Arrow's regular expressions. Accountants write -5 as (5) or 5-."""
    sign, gap = "[-+\u2212]", "[ \u00a0\u202f]?"
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{_THOUSANDS[mark]}][0-9]{{3}})+)"
    size = _size_pattern(whole, mark)
    amount = f"(?:[{_CURRENCIES}]{gap}{size}|{size}(?:{gap}[{_CURRENCIES}%])?)"
    return rf"{sign}?{amount}|\({amount}\)|{amount}-|[{_CURRENCIES}]{gap}{sign}{size}"


def _size_pattern(whole: str, mark: str) -> str:
    point = re.escape(mark or ".")
    return f"(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?"
