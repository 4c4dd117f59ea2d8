"""Save a model in the newest format, and load one of any format."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace

from streamclust.errors import ModelFileError, OptionError
from streamclust.io.outputs import PathLike, real_path
from streamclust.io.privacy import privacy_of
from streamclust.messages.message import Message
from streamclust.messages.wording import printable, quote
from streamclust.model.container import read_container, read_header, write_container
from streamclust.model.formats import format_1, format_2
from streamclust.model.records import Record
from streamclust.model.state import State


def save_state(state: State, path: PathLike) -> None:
    write_container(path, *format_2.packed(state), state.privacy)


def load_state(path: PathLike) -> State:
    version, header, arrays = read_container(path)
    with _explained(path):
        state = format_2.unpacked(_current(version, header), arrays)
    return replace(state, privacy=privacy_of([real_path(path)]))


def load_ledger(path: PathLike) -> tuple[Record, ...]:
    """With the file that an unfinished ingest was in."""
    header = _current(*read_header(path))
    with _explained(path):
        return format_2.unpacked_ledger(header["partial"] or header["learned"])


def _current(version: int, header: format_1.Header) -> format_1.Header:
    return format_1.upgraded(header) if version == 1 else header


@contextlib.contextmanager
def _explained(path: PathLike) -> Iterator[None]:
    """The checksum holds, so what cannot be understood was written on purpose."""
    try:
        yield
    except (format_2.UnknownFieldError, OptionError) as error:
        cause = error.message if isinstance(error, OptionError) else f"It has {quote(str(error))}."
        raise ModelFileError(
            Message(
                "{name} holds an option or field that this release does not know. {cause} Upgrade "
                "streamclust to open this newer model.",
                name=printable(os.fspath(path)),
                cause=cause,
            )
        ) from None
