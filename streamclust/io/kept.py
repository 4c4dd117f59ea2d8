"""The columns that --keep copies to the labels: their types, and their names there."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from streamclust.errors import InputError
from streamclust.feedback import listener
from streamclust.io.buffers import to_numpy
from streamclust.io.faults import no_such_column
from streamclust.io.source import Source
from streamclust.io.values import plain, plain_type, without_views
from streamclust.messages.message import Message
from streamclust.messages.wording import printable, quote, reason


def kept_fields(source: Source, keep: Sequence[str]) -> list[pa.Field]:
    """The kept columns, in types that every output format takes."""
    fields = []
    for name in dict.fromkeys(keep):
        if name not in source.schema.names:
            raise no_such_column(name, source.schema.names, source.name)
        kind = without_views(pa.nulls(0, plain_type(source.schema.field(name).type))).type
        fields.append(pa.field(name, pa.string() if pa.types.is_null(kind) else kind))
    return fields


def as_kept_type(kept: pa.Table, column: pa.Field) -> pa.ChunkedArray:
    """A kept column in the type that it has in the first file, if no value changes by that."""
    chunks = [without_views(plain(chunk)) for chunk in kept.column(column.name).chunks]
    try:
        for index, chunk in enumerate(chunks):
            if chunk.type != column.type:
                chunks[index] = chunk.cast(column.type)
                if not pa.types.is_null(chunk.type) and _changes(chunk, chunks[index]):
                    raise ValueError("values would change")
    except (pa.ArrowException, ValueError) as error:
        raise InputError(
            f"The kept column {quote(column.name)} is {printable(str(column.type))} at first and "
            f"{printable(str(chunk.type))} later: {reason(error)}. Give it one type in all files."
        ) from error
    return pa.chunked_array(chunks, column.type)


def free_names(kept: Sequence[str], taken: Sequence[str]) -> list[str]:
    """The kept columns' names, with a prefix where the labels have a column of that name."""
    names = list(kept)
    for index, name in enumerate(kept):
        if name in taken:
            while names[index] in taken or names.count(names[index]) > 1:
                names[index] = f"input_{names[index]}"
            listener().note(
                Message(
                    "The kept column {old} is written as {new}, since the labels have a column of "
                    "that name.",
                    kind="renamed-column",
                    old=quote(name),
                    new=quote(names[index]),
                )
            )
    return names


def _changes(original: pa.Array, converted: pa.Array) -> bool:
    """Arrow's safe cast still rounds floats, and reads the text 007 as 7."""
    restored = converted.cast(original.type)
    if pa.types.is_floating(original.type):
        return not np.array_equal(to_numpy(original), to_numpy(restored), equal_nan=True)
    return not restored.equals(original)
