"""JSON Lines: one object on each line. A key that a line lacks is null there."""

import contextlib
import functools
import json
import math
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import json as arrow_json

from streamclust.io.faults import wrong_encoding
from streamclust.io.files import File
from streamclust.io.formats.text import BLOCK_BYTES, Block, TextInput, with_numbers_read
from streamclust.io.inputs import Chunk, Request
from streamclust.io.schemas import is_untyped, untyped_field
from streamclust.io.values import CellError
from streamclust.io.where import condition_of
from streamclust.messages.message import Message
from streamclust.messages.wording import listing, quote
from streamclust.options.table import ColumnOptions, FormatOptions

_HEAD_LINES = 2000  # the keys and their types are taken from these
_SPOT_CHECKS = 8  # lines of a block that are searched for new keys; a rare key would not be used


class JsonLinesInput(TextInput):
    format, title = "jsonl", "JSON Lines"

    def __init__(self, file: File, options: FormatOptions) -> None:
        super().__init__(file, options)
        choice = options if isinstance(options, ColumnOptions) else ColumnOptions()
        where = condition_of(choice.where)
        self._named_keys = [
            *(where.columns if where else ()),
            *(choice.columns or ()),
            *choice.exclude,
            *filter(None, [choice.weight]),
        ]
        self._has_chosen_keys = choice.columns is not None

    @functools.cached_property
    def _fields(self) -> dict[str, pa.Field]:
        """The keys of the first lines, and any later ones that the options name."""
        head, is_whole = self.head(BLOCK_BYTES, least_lines=1)
        lines = head.splitlines()[: None if is_whole else -1][:_HEAD_LINES]
        try:
            fields = _infer_fields(self._records(lines))
        except CellError as error:
            raise error.at(f"{self.name}, row {error.row:,}") from None
        for name in self._named_keys:
            is_late = name not in fields and name not in self.file.partitions
            if is_late and (field := self._late_field(name)) is not None:
                fields[name] = field
        return fields

    def _late_field(self, name: str) -> pa.Field | None:
        if not self.rescannable:
            return untyped_field(name)
        spellings = {json.dumps(name, ensure_ascii=escaped).encode() for escaped in (True, False)}
        with contextlib.closing(self._blocks(peek=True)) as blocks:
            for text in (bytes(block.data) for block in blocks):
                for key in filter(text.__contains__, spellings):
                    lines = [line for line in text.splitlines() if key in line]
                    if (field := self._sound_fields(lines).get(name)) is not None:
                        return field
        return None

    def _sound_fields(self, lines: list[bytes]) -> dict[str, pa.Field]:
        try:
            return _infer_fields(self._records(lines))
        except CellError:  # the scan reports it, with its row
            return {}

    def _new_keys(self, block: memoryview) -> tuple[Message, ...]:
        if self._has_chosen_keys:
            return ()
        ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
        checked = range(len(ends) - 1, 0, -(len(ends) // _SPOT_CHECKS + 1))
        lines = [bytes(block[ends[line - 1] : ends[line]]) for line in checked]
        found = self._sound_fields(lines)
        typed = [key for key, field in found.items() if not is_untyped(field)]
        if not (new := [key for key in typed if key not in self._fields]):
            return ()
        template = (
            "Keys that the first lines of {file} lack are not chosen as columns: {keys}. Name them "
            "in {--columns} or {--exclude}."
        )
        return (Message(template, kind="late-keys", file=self.name, keys=listing(new)),)

    def _stored_schema(self) -> pa.Schema:
        return pa.schema(self._fields.values())

    def _stored_chunks(self, request: Request) -> Generator[Chunk]:
        unseen = [name for name in self._names(request) if name not in self._fields]
        n_rows = 0
        for chunk in super()._stored_chunks(request):
            n_rows += len(chunk.data)
            unseen = [name for name in unseen if chunk.data[name].null_count == len(chunk.data)]
            yield chunk
        if unseen and n_rows:
            template = "No line of {file} has a value for {keys}."
            warning = Message(template, kind="absent-keys", file=self.name, keys=listing(unseen))
            yield Chunk(pa.record_batch([]), findings=(warning,))

    def _end_of_rows(self, data: bytes) -> int:
        return data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1

    def _names(self, request: Request) -> list[str]:
        """The keys to parse. Some key is needed to count the rows."""
        from_folders = self.file.partitions.keys() - self._fields.keys()
        names = [name for name in request.names if name not in from_folders]
        return names or list(self._fields)[:1]

    def _parser(self, request: Request) -> Callable[[Block], Chunk]:
        fields = []
        for name in self._names(request):
            field = self._fields.get(name, untyped_field(name))
            # Whole numbers may turn to 1.5 further on.
            as_floats = field.type == pa.int64() and name not in request.verbatim
            fields.append(pa.field(name, pa.float64()) if as_floats else field)
        return functools.partial(self._parse, fields, request)

    def _parse(self, fields: list[pa.Field], request: Request, block: Block) -> Chunk:
        try:
            table = _read(block.data, fields)
            table.validate(full=True)
        except pa.ArrowInvalid:
            # Arrow takes one type for a key. Where lines disagree, spell its values as text.
            records = self._records(bytes(block.data).splitlines())
            found = _infer_fields(records)
            fields = [found.get(field.name, field) for field in fields]
            lines = (_respelled(record, fields) for record in records)
            table = _read("\n".join(lines).encode(), fields)
        chunk = with_numbers_read(table, request)
        return chunk._replace(done=block.done, findings=self._new_keys(block.data))

    def _records(self, lines: Iterable[bytes]) -> list[dict[str, Any]]:
        records: list[dict[str, Any]] = []
        for line in filter(bytes.strip, lines):
            try:
                record = json.loads(line.decode())
            except UnicodeDecodeError:
                raise wrong_encoding(self.name) from None
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise CellError(
                    len(records),
                    f"{quote(line.decode().strip())} is not a whole JSON object. Expected one "
                    "on each line; jq -c '.[]' makes that of an array.",
                )
            records.append(record)
        return records


def _read(data: bytes | memoryview, fields: list[pa.Field]) -> pa.Table:
    if not data or not fields:
        return pa.Table.from_batches([], pa.schema(fields))
    return arrow_json.read_json(
        pa.BufferReader(data),
        arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        arrow_json.ParseOptions(pa.schema(fields), unexpected_field_behavior="ignore"),
    )


def _infer_fields(records: list[dict[str, Any]]) -> dict[str, pa.Field]:
    seen: dict[str, set[str]] = defaultdict(set)
    for record in records:
        for key, value in record.items():
            seen[key].add(_kind(value))
    return {key: _field(key, kinds - {"NoneType"}) for key, kinds in seen.items()}


def _kind(value: Any) -> str:
    if type(value) is list and set(map(type, value)) <= {int, float, type(None)}:
        return "vector"
    return "long" if type(value) is int and abs(value) >= 2**63 else type(value).__name__


def _field(name: str, kinds: set[str]) -> pa.Field:
    if kinds and kinds <= {"int", "float"}:
        return pa.field(name, pa.int64() if kinds == {"int"} else pa.float64())
    if kinds == {"bool"}:
        return pa.field(name, pa.bool_())
    if kinds == {"vector"}:
        return pa.field(name, pa.list_(pa.float64()))
    return untyped_field(name)  # text, mixed types, or nested values as their JSON


def _respelled(record: dict[str, Any], fields: list[pa.Field]) -> str:
    """A line whose values have the types of `fields`."""
    return json.dumps({field.name: _fit(record.get(field.name), field) for field in fields})


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _fit(value: Any, field: pa.Field) -> Any:
    if field.type != pa.string():  # JSON proper has no infinity; it is missing either way
        return [_finite(item) for item in value] if isinstance(value, list) else _finite(value)
    if value is None:
        return None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # JSON can spell half of a surrogate pair
