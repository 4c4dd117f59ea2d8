"""Which decimal mark the numbers of a CSV file show. One such as 1.234 or 1,234 shows none."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import pyarrow as pa

from streamclust.io.buffers import to_flags
from streamclust.io.spelling import BLANKS, cell_text, number_pattern
from streamclust.io.values import CellError
from streamclust.messages.message import Message
from streamclust.messages.wording import quote

NAME_THE_MARK = Message("Name the decimal mark with {--decimal:.} or {--decimal:,}")

_ENOUGH_CLUES = 100  # a few stray cells cannot outvote these
_TWO_WAYS = r"^[^\w.,]*[1-9][0-9]{{0,2}}[{}][0-9]{{3}}[^\w.,]*$".format


def ambiguous_number(cell: str) -> Message:
    template = "{cell} may hold a decimal mark or a thousands separator. {advice}"
    return Message(template, cell=quote(cell), advice=NAME_THE_MARK)


def find_mark(cells: Iterable[str]) -> str:
    """The mark that most cells need, or "" if none needs one."""
    point, comma = (re.compile(number_pattern(mark)).fullmatch for mark in ".,")
    marked = (cell for cell in cells if "." in cell or "," in cell)
    clues = ("." if point(c) else "," for c in marked if bool(point(c)) != bool(comma(c)))
    votes = Counter(islice(clues, _ENOUGH_CLUES))
    return max(votes, key=votes.__getitem__, default="")


def mark_in(table: pa.Table, names: Iterable[str]) -> str:
    """As `find_mark`, for those of the columns that are still text."""
    import pyarrow.compute as pc

    clues = []
    for cells in _marked_columns(table, names):
        is_ambiguous = pc.match_substring_regex(cells, _TWO_WAYS(".,"))
        clear = cells.filter(pc.and_not(pc.match_substring_regex(cells, "[0-9][.,]"), is_ambiguous))
        clues += clear[:_ENOUGH_CLUES].view(pa.binary()).to_pylist()
    return find_mark(cell.decode(errors="replace").strip() for cell in clues)


def refuse_ambiguous(table: pa.Table, names: Iterable[str], marks: str) -> None:
    """Refuse a number with one of `marks` that reads both ways."""
    import pyarrow.compute as pc

    for cells in _marked_columns(table, names):
        if (found := to_flags(pc.match_substring_regex(cells, _TWO_WAYS(marks)))).any():
            row = int(found.argmax())
            raise CellError(row, ambiguous_number(cell_text(cells, row)))


def ambiguous_columns(columns: list[list[str]]) -> list[str]:
    """A cell of each column that reads like 49.735 throughout. Beside decimal commas, it may come
    from a program that writes points, unless a cell such as 1.234,5 shows otherwise."""
    is_ambiguous = re.compile(_TWO_WAYS(".,")).match
    uniform = (cells for cells in columns if all(c in BLANKS or is_ambiguous(c) for c in cells))
    found = [cell for cells in uniform for cell in islice(filter(is_ambiguous, cells), 1)]
    return [] if found and any("." in c and "," in c for c in chain(*columns)) else found


def _marked_columns(table: pa.Table, names: Iterable[str]) -> Iterator[pa.Array]:
    for name in (name for name in names if table[name].type == pa.string()):
        cells = table[name].combine_chunks()
        text = bytes(cells.buffers()[2] or b"")
        if b"." in text or b"," in text:
            yield cells
