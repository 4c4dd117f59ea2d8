"""Turn a library's error in reading into a message that names the file."""

import contextlib
import lzma
import tokenize
from collections.abc import Iterator

import pyarrow as pa

from streamclust.errors import InputError, StreamclustError
from streamclust.wording import reason

_READ_FAULTS = (
    OSError,
    EOFError,
    ValueError,
    lzma.LZMAError,
    pa.ArrowException,
    tokenize.TokenError,  # from the header of an .npy file
)


@contextlib.contextmanager
def reporting_faults(name: str, title: str = "", is_remote: bool = False) -> Iterator[None]:
    """Turn a library's error into an `InputError`. `title` is the format that is being read."""
    try:
        yield
    except StreamclustError:
        raise
    except Exception as error:
        is_known = isinstance(error, _READ_FAULTS)
        if not (is_known or is_remote):  # each of fsspec's back ends has errors of its own
            raise
        if getattr(error, "errno", None) or not (title and is_known):
            raise InputError(f"Cannot read {name}: {reason(error)}.") from error
        raise InputError(
            f"Cannot read {name} as {title}: {reason(error)}. It may be truncated or damaged; "
            "if it is in another format, name that with --format."
        ) from error
