"""The formats that labels are written in. Each is a context that yields a function of a table."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from streamclust.io.buffers import text_array
from streamclust.io.values import NUMBER, TEXT, TIME, kind_of

Encoder = Callable[[pa.Table], None]

_FORMULA = "^[ \t\r\n]*[-=+@]|^[\t\r]"
_SIGNED_NUMBER = r"^[-+][0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?$"
_CONTROL_CODES = r"[\x00-\x08\x0b-\x1f\x7f-\x{9f}]"


@contextlib.contextmanager
def parquet_encoder(sink: Any, schema: pa.Schema) -> Iterator[Encoder]:
    from pyarrow import parquet

    with parquet.ParquetWriter(
        sink,
        schema,
        use_dictionary=[field.name for field in schema if kind_of(field.type) == TEXT],
        column_encoding=dict.fromkeys(["row", "cluster"], "DELTA_BINARY_PACKED"),
        write_statistics=["row"],
    ) as writer:
        yield writer.write_table


@contextlib.contextmanager
def arrow_encoder(sink: Any, schema: pa.Schema) -> Iterator[Encoder]:
    with pa.ipc.new_file(sink, schema) as writer:
        yield writer.write_table


@contextlib.contextmanager
def csv_encoder(sink: Any, schema: pa.Schema, delimiter: str = ",") -> Iterator[Encoder]:
    from pyarrow import csv

    to_terminal = sink.isatty()
    names = _inert(text_array(schema.names), to_terminal).to_pylist()
    is_plain = all(name.isidentifier() for name in names)
    header = {"include_header": True, "quoting_header": "none" if is_plain else "needed"}

    def encode(table: pa.Table) -> None:
        columns = [_inert(c, to_terminal) if kind_of(c.type) == TEXT else c for c in table.columns]
        options = csv.WriteOptions(delimiter=delimiter, batch_size=8192, **header)
        text = pa.BufferOutputStream()
        csv.write_csv(pa.Table.from_arrays(columns, names), text, options)
        unwritten = memoryview(text.getvalue())
        while unwritten:  # unbuffered standard output may take only a part
            unwritten = unwritten[sink.write(unwritten) :]
        sink.flush()
        header["include_header"] = False

    yield encode


def fits_csv(kind: pa.DataType) -> bool:
    return kind_of(kind) in (NUMBER, TEXT, TIME)


def _inert(texts: Any, to_terminal: bool) -> Any:
    """Put an apostrophe before what a spreadsheet would run, and keep codes from a terminal."""
    import pyarrow.compute as pc

    if to_terminal:
        texts = pc.replace_substring_regex(texts, _CONTROL_CODES, "\ufffd")
    risky = pc.match_substring_regex(texts, _FORMULA)
    if not pc.any(risky).as_py():
        return texts
    risky = pc.and_not(risky, pc.match_substring_regex(texts, _SIGNED_NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)


ENCODERS: dict[str, Callable[[Any, pa.Schema], contextlib.AbstractContextManager[Encoder]]] = {
    ".parquet": parquet_encoder,
    ".csv": csv_encoder,
    ".tsv": functools.partial(csv_encoder, delimiter="\t"),
    ".arrow": arrow_encoder,
    ".feather": arrow_encoder,
}
