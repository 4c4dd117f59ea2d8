"""Read an input under a condition: every row comes, and those that are left out are marked."""

import contextlib
import copy
from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from streamclust.arrays import Flags
from streamclust.errors import InputError
from streamclust.io.buffers import to_arrow, to_flags
from streamclust.io.faults import no_such_column
from streamclust.io.files import is_file
from streamclust.io.formats.metadata import forget_footer
from streamclust.io.inputs import Bounds, Chunk, Input, Request, slices
from streamclust.io.schemas import as_arrow_holds, numbered_names
from streamclust.io.spelling import cell_text
from streamclust.io.where.condition import Condition
from streamclust.io.where.evaluation import truth
from streamclust.io.where.operands import EXAMPLES, Operand, Unreadable
from streamclust.io.where.skipping import key_bounds, may_match
from streamclust.messages.message import Message
from streamclust.messages.wording import quote


def check_condition(condition: Condition, item: Input) -> None:
    """Refuse a column that the input lacks, or whose type does not suit, without reading rows."""
    schema = item.schema()
    _require_columns(condition, schema.names, item)
    fields = map(schema.field, condition.columns)
    columns = {own.name: Operand.of_column(pa.nulls(1, own.type), own, False, []) for own in fields}
    truth(condition.root, columns)


def read_where(item: Input, request: Request) -> Generator[Chunk]:
    """A chunk that is left out whole may lack the request's `numbers`."""
    assert request.where is not None
    runs = _runs(item, request.where)
    if len(runs) == 1 and runs[0][1]:
        yield from _tested(item, request, request.where)
        return
    n_rows, start = item.n_rows or 0, 0
    item.is_mostly_skipped = 2 * sum(run.n_rows or 0 for run, may in runs if may) < n_rows
    for run, may in runs:
        own = replace(request, skippable=max(0, request.skippable - start))
        chunks = _tested(run, own, request.where) if may else _left_out(run, own)
        length = run.n_rows or 0
        with contextlib.closing(chunks):
            for chunk in chunks:
                yield chunk._replace(done=(start + (chunk.done or 0) * length) / n_rows)
        start += length
    forget_footer()  # a large one would be in the way of the clustering


def _runs(item: Input, condition: Condition) -> list[tuple[Input, bool]]:
    """Consecutive parts, and whether each may have a row that meets the condition.

    Only an input that knows its length can be passed over, since later rows keep their numbers.
    """
    if not is_file(item) or item.format != "parquet" or not item.n_rows:
        return [(item, True)]
    keys = item.file.partitions

    def judge(bounds: Mapping[str, Bounds], n_groups: int) -> Flags:
        of_keys = {key: key_bounds(keys[key], n_groups) for key in condition.columns if key in keys}
        return may_match(condition, {**of_keys, **bounds}, n_groups)

    runs = item.runs(condition.columns, judge)
    if all(may for _, may in runs):
        return [(item, True)]
    parts = [copy.copy(run) for run, _ in runs]
    for part in filter(is_file, parts):
        part.wants_digest = False  # the file is hashed afterwards, if at all
    return [(part, may) for part, (_, may) in zip(parts, runs, strict=True)]


def _left_out(item: Input, request: Request) -> Generator[Chunk]:
    """Only the `kept` columns are read. The other `verbatim` ones are null."""
    unread = set(request.verbatim).difference(request.kept)
    fields = [field for field in item.schema() if field.name in unread]
    if request.kept:
        chunks = item.read(replace(request, numbers=(), verbatim=request.kept))
    else:
        spans = slices(item.n_rows or 0, request.rows)
        chunks = (Chunk(_without_columns(own.stop - own.start), done) for own, done in spans)
    with contextlib.closing(chunks):
        for chunk in chunks:
            data = chunk.data
            for field in fields:
                data = data.append_column(field.name, pa.nulls(len(data), field.type))
            yield chunk._replace(data=data, left_out=np.ones(len(data), bool))


def _without_columns(n_rows: int) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(n_rows)], [""]).select([])


def _tested(item: Input, request: Request, condition: Condition) -> Generator[Chunk]:
    row = item.first_row
    with contextlib.closing(item.read(request)) as chunks:
        for chunk in chunks:
            row += chunk.passed_over
            yield _marked(chunk, condition, item, row) if len(chunk.data) else chunk
            row += len(chunk.data)


def _marked(chunk: Chunk, condition: Condition, item: Input, first_row: int) -> Chunk:
    """Unreadable text matters only in a row that the rest of the condition leaves undecided."""
    unreadable: list[Unreadable] = []
    data = _as_table(chunk.data, condition, item)
    columns = {
        name: Operand.of_column(data[name], data.field(name), item.format == "csv", unreadable)
        for name in condition.columns
    }
    result = truth(condition.root, columns)
    findings = list(chunk.findings)
    for found in unreadable:
        rows: Flags = found.rows & to_flags(result.is_null())
        if (rows := rows if chunk.blank is None else rows & ~chunk.blank).any():
            findings.append(_warning(found, int(rows.argmax()), item, first_row))
    left_out = np.broadcast_to(~to_flags(result), len(chunk.data))
    return chunk._replace(left_out=left_out if left_out.any() else None, findings=tuple(findings))


def _as_table(data: pa.RecordBatch, condition: Condition, item: Input) -> pa.RecordBatch:
    if not isinstance(data, np.ndarray):
        _require_columns(condition, data.schema.names, item)
        return data
    names = numbered_names(data.shape[1])
    _require_columns(condition, names, item)
    columns = (data[:, names.index(name)] for name in condition.columns)
    arrays = [to_arrow(column.astype(as_arrow_holds(data.dtype))) for column in columns]
    return pa.RecordBatch.from_arrays(arrays, list(condition.columns))


def _require_columns(condition: Condition, known: Sequence[str], item: Input) -> None:
    for name in (name for name in condition.columns if name not in known):
        raise InputError(
            Message(
                "{lack} It is named in the condition of {--where}, {text}.{hint} If that is the "
                "model's own, `assign` with {--where:true} labels all rows.",
                lack=no_such_column(name, item.schema().names, item.name).message,
                text=quote(condition.text),
                hint=" Text goes in single quotes." * (f'"{name}"' in condition.text),
            )
        )


def _warning(found: Unreadable, row: int, item: Input, first_row: int) -> Message:
    """Or an error. A warning quotes no cell, as a model stores it."""
    name, expected = found.operand.name or "", EXAMPLES[found.kind]
    where = f"{item.name}, row {first_row + row:,}, column {quote(name)}"
    if not found.are_words and item.bad_numbers != "missing":
        raise InputError(
            Message(
                "{where}: {--where} takes {text} for {expected}, which it is not. Correct it, or "
                "compare the column with text in single quotes.",
                where=where,
                text=quote(cell_text(found.operand.cells, row)),
                expected=expected,
            )
        )
    text = "{where}: the text is not {expected}, so {--where} takes it for null."
    return Message(
        text, kind="unreadable-in-condition", where=where, column=name, expected=expected
    )
