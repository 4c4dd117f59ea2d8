"""Which decimal mark the numbers of a CSV file show. One such as 1.234 or 1,234 shows none."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

import pyarrow as pa

from streamclust.io.conventions import NAME_THE_MARK
from streamclust.io.spelling import cell_text, matching, number_pattern
from streamclust.io.values import CellError
from streamclust.messages.message import Message
from streamclust.messages.wording import quote

_VOTES = 100  # a few stray cells cannot outvote so many
_AMBIGUOUS = r"^[^\w.,]*[1-9][0-9]{{0,2}}[{}][0-9]{{3}}[^\w.,]*$".format
is_ambiguous = re.compile(_AMBIGUOUS(".,")).match


def ambiguous_number(row: int, cell: str) -> CellError:
    template = "{cell} may hold a decimal mark or a thousands separator. " + NAME_THE_MARK
    return CellError(row, Message(template, cell=quote(cell)))


def find_mark(cells: Iterable[str]) -> str:
    """The mark that most cells need, or "" if none needs one."""
    point, comma = (re.compile(number_pattern(mark)).fullmatch for mark in ".,")
    marked = (cell for cell in cells if "." in cell or "," in cell)
    needed = ("." if point(c) else "," for c in marked if bool(point(c)) != bool(comma(c)))
    votes = Counter(islice(needed, _VOTES))
    return max(votes, key=votes.__getitem__, default="")


def mark_in(table: pa.Table, names: Iterable[str]) -> str:
    """As `find_mark`, for those of the columns that are still text."""
    clear: list[str] = []
    for cells in _columns_with(table, names, ".,"):
        rows = (matching(cells, "[0-9][.,]") & ~matching(cells, _AMBIGUOUS(".,"))).nonzero()[0]
        clear += (cell_text(cells, row).strip() for row in rows[:_VOTES])
    return find_mark(clear)


def find_ambiguous(table: pa.Table, names: Iterable[str], marks: str) -> CellError | None:
    """The error for the first number with one of `marks` that reads both ways."""
    for cells in _columns_with(table, names, marks):
        for row in matching(cells, _AMBIGUOUS(marks)).nonzero()[0]:
            return ambiguous_number(int(row), cell_text(cells, int(row)))
    return None


def _columns_with(table: pa.Table, names: Iterable[str], marks: str) -> Iterator[pa.Array]:
    for name in filter(set(names).__contains__, table.column_names):
        if table[name].type == pa.string():
            cells = table[name].combine_chunks()
            if any(map(bytes(cells.buffers()[2] or b"").__contains__, marks.encode())):
                yield cells
