"""The formats that labels are written in. Each is a context that yields a function of a table."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from streamclust.feedback import listener
from streamclust.io.buffers import text_array
from streamclust.io.values import NUMBER, TEXT, TIME, kind_of
from streamclust.messages.message import Message
from streamclust.messages.wording import listing

Encoder = Callable[[pa.Table], None]

_OPENS_A_FORMULA = r"^\s*[-=+@]"
# A sign and then a name, a number or a phone number. These call no function and no program.
_SIGNED_ID = r"^\s*[-+@](?:[-\pL\pM\pN_.,@ ]*|[0-9.,]+[eE]\+[0-9]+|[-0-9 ()]+)$"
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
    import pyarrow.compute as pc
    from pyarrow import csv

    to_terminal = sink.isatty()
    escaped: dict[str, None] = {}  # the names of the columns that were changed

    def inert(texts: Any, name: str) -> Any:
        if to_terminal:
            texts = pc.replace_substring_regex(texts, _CONTROL_CODES, "\ufffd")
        if (formulas := _formulas(texts)) is None:
            return texts
        escaped[name] = None
        return pc.if_else(formulas, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)

    names = [inert(text_array([name]), name)[0].as_py() for name in schema.names]
    is_plain = all(name.isidentifier() for name in names)
    header = {"include_header": True, "quoting_header": "none" if is_plain else "needed"}

    def encode(table: pa.Table) -> None:
        columns = [
            inert(cells, name) if kind_of(cells.type) == TEXT else cells
            for name, cells in zip(schema.names, table.columns, strict=True)
        ]
        options = csv.WriteOptions(delimiter=delimiter, batch_size=8192, **header)
        text = pa.BufferOutputStream()
        csv.write_csv(pa.Table.from_arrays(columns, names), text, options)
        unwritten = memoryview(text.getvalue())
        while unwritten:  # unbuffered standard output may take only a part
            unwritten = unwritten[sink.write(unwritten) :]
        sink.flush()
        header["include_header"] = False

    yield encode
    if escaped:  # said here, since `encode` may run on a thread that has no listener
        listener().warn(
            Message(
                "In the labels, text in {columns} that a spreadsheet would run as a formula got a "
                "leading apostrophe, so it no longer matches the source. Join by `row`, or write "
                ".parquet.",
                kind="escaped-formula",
                columns=listing(list(escaped)),
            )
        )


def fits_csv(kind: pa.DataType) -> bool:
    return kind_of(kind) in (NUMBER, TEXT, TIME) and not isinstance(kind, pa.BaseExtensionType)


def _formulas(texts: Any) -> Any:
    """Which texts a spreadsheet would run. None if it would run none."""
    import pyarrow.compute as pc

    found = pc.match_substring_regex(texts, _OPENS_A_FORMULA)
    if pc.any(found).as_py():
        found = pc.and_not(found, pc.match_substring_regex(texts, _SIGNED_ID))
    return found if pc.any(found).as_py() else None


ENCODERS: dict[str, Callable[[Any, pa.Schema], contextlib.AbstractContextManager[Encoder]]] = {
    ".parquet": parquet_encoder,
    ".csv": csv_encoder,
    ".tsv": functools.partial(csv_encoder, delimiter="\t"),
    ".arrow": arrow_encoder,
    ".feather": arrow_encoder,
}
