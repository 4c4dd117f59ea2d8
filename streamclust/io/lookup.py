"""Fetch a few rows by number, such as the medoids."""

import contextlib
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

from streamclust.errors import InputError
from streamclust.io.extract import kept_columns
from streamclust.io.inputs import Input, Request
from streamclust.io.source import Source
from streamclust.kernels.threads import thread_count


def fetch_rows(source: Source, numbers: Iterable[int], keep: Sequence[str]) -> list[dict[str, Any]]:
    """The `keep` columns of these rows, in the order of `numbers`.

    Only those columns are decoded, and only in the files and row groups that hold the rows.
    """
    order = [int(number) for number in numbers]
    if not keep:
        return [{} for _ in order]
    request = Request(verbatim=tuple(dict.fromkeys(keep)), threads=thread_count())
    waiting = deque(sorted(set(order)))
    first_row = 0
    found: dict[int, dict[str, Any]] = {}
    for part in (part for item in source.inputs for part in item.parts()):
        if not waiting:
            break
        first_row += _fetch_from(part, request, first_row, waiting, found)
    if waiting:
        raise InputError(f"{source.name} has no row {waiting[0]:,}.")
    return [found[number] for number in order]


def _fetch_from(
    part: Input, request: Request, first_row: int, waiting: deque[int], found: dict[int, Any]
) -> int:
    """Move the rows that `part` holds from `waiting` to `found`. Returns its length."""
    n_rows = part.n_rows
    rows_seen = 0

    def is_finished() -> bool:
        return not waiting or (n_rows is not None and waiting[0] >= first_row + n_rows)

    if not is_finished():
        with contextlib.closing(Source([part]).read(request)) as chunks:
            for chunk in chunks:
                start = first_row + chunk.row
                rows_seen = chunk.row + len(chunk.data)
                kept = None
                while waiting and start <= waiting[0] < first_row + rows_seen:
                    kept = kept or kept_columns(chunk, request.verbatim)
                    number = waiting.popleft()
                    found[number] = kept.slice(number - start, 1).to_pylist()[0]
                if is_finished():
                    break
    return rows_seen if n_rows is None else n_rows
