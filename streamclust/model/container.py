"""The model file's container: an Arrow IPC file of one row, with a column for each array.

The schema's metadata holds the format's version, a JSON header and a checksum over everything.
"""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from streamclust.errors import ModelFileError
from streamclust.io.buffers import to_arrow, to_numpy
from streamclust.io.outputs import PathLike, atomic_output
from streamclust.io.privacy import Privacy
from streamclust.messages.message import Message
from streamclust.messages.wording import printable, reason

FORMAT_VERSION = 2
_VERSION = b"streamclust.format"
_HEADER = b"streamclust.header"
_CHECKSUM = b"streamclust.checksum"
# What opening a file may raise, whichever of its bytes is wrong.
_FAULTS = (OSError, ValueError, LookupError, AttributeError, TypeError, pa.ArrowException)

Arrays = dict[str, NDArray[Any]]


def write_container(
    path: PathLike, header: Mapping[str, Any], arrays: Arrays, privacy: Privacy
) -> None:
    text = json.dumps(header, allow_nan=False).encode()
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    metadata = {_VERSION: str(FORMAT_VERSION), _HEADER: text, _CHECKSUM: _checksum(text, arrays)}
    cells = [_as_cell(array) for array in arrays.values()]
    batch = pa.RecordBatch.from_arrays(cells, list(arrays), metadata=metadata)
    with (
        atomic_output(path, privacy) as temporary,
        pa.OSFile(str(temporary), "wb") as sink,
        pa.ipc.new_file(sink, batch.schema) as writer,
    ):
        writer.write_batch(batch)


def read_container(path: PathLike) -> tuple[int, dict[str, Any], Arrays]:
    """The format's version, the header and the arrays."""
    with _opened(path) as (version, reader):
        batch, metadata = reader.get_batch(0), reader.schema.metadata
        batch.validate(full=True)
        arrays = dict(zip(batch.schema.names, map(_from_cell, batch.columns), strict=True))
        if _checksum(metadata[_HEADER], arrays).encode() != metadata[_CHECKSUM]:
            raise ValueError("its checksum does not match")
        return version, json.loads(metadata[_HEADER]), arrays


def read_header(path: PathLike) -> tuple[int, dict[str, Any]]:
    """The format's version and the header, without a look at the arrays or the checksum."""
    with _opened(path) as (version, reader):
        return version, json.loads(reader.schema.metadata[_HEADER])


def is_model(path: PathLike) -> bool:
    """Of any version, and even if it is damaged further on."""
    with contextlib.suppress(*_FAULTS), Path(path).expanduser().open("rb") as file:
        return _VERSION in (pa.ipc.open_file(file).schema.metadata or {})
    return False


@contextlib.contextmanager
def _opened(path: PathLike) -> Iterator[tuple[int, Any]]:
    name = printable(os.fspath(path))
    try:
        with Path(path).expanduser().open("rb") as file:
            if file.read(6) != b"ARROW1":
                raise _not_a_model(name)
            reader = pa.ipc.open_file(file)
            metadata = reader.schema.metadata or {}
            if _VERSION not in metadata:
                raise _not_a_model(name)
            if (version := int(metadata[_VERSION])) > FORMAT_VERSION:
                raise ModelFileError(
                    f"{name} has format version {version}, and this release reads up to "
                    f"{FORMAT_VERSION}. Upgrade streamclust to open this newer model."
                )
            yield version, reader
    except ModelFileError:
        raise
    except _FAULTS as error:
        if getattr(error, "filename", None):
            raise ModelFileError(f"Cannot read the model {name}: {reason(error)}.") from error
        raise ModelFileError(
            f"The model {name} is damaged ({reason(error)}). Restore a copy, or fit again."
        ) from error


def _not_a_model(name: str) -> ModelFileError:
    text = (
        "{name} is not a streamclust model, or its start is damaged. A model is written by `fit` "
        "with {-m}."
    )
    return ModelFileError(Message(text, name=name))


def _as_cell(array: NDArray[Any]) -> pa.Array:
    """A column of one row, which holds the array as nested lists."""
    values = to_arrow(array.ravel())
    for length in reversed(array.shape[1:]):
        values = pa.FixedSizeListArray.from_arrays(values, length)
    return pa.LargeListArray.from_arrays(to_arrow(np.array([0, len(array)])), values)


def _from_cell(cell: pa.Array) -> NDArray[Any]:
    values = cell.flatten()
    shape = [len(values)]
    while pa.types.is_fixed_size_list(values.type):
        shape.append(values.type.list_size)
        values = values.flatten()
    return to_numpy(values).reshape(shape)


def _checksum(header: bytes, arrays: Arrays) -> str:
    state = xxhash.xxh3_128(header)
    for name, array in arrays.items():
        state.update(f"{name} {array.dtype} {array.shape}".encode())
        state.update(array.ravel().view(np.uint8).data)
    return state.hexdigest()
