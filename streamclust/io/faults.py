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
        cause = _stand_in(error) if is_remote else error
        is_transfer = getattr(error, "errno", None) or isinstance(error, ConnectionError)
        if is_transfer or not (title and is_known):
            raise InputError(f"Cannot read {name}: {reason(error)}.") from cause
        raise InputError(
            f"Cannot read {name} as {title}: {reason(error)}. It may be truncated or damaged; "
            "if it is in another format, name that with --format."
        ) from cause


def _stand_in(error: Exception) -> OSError | None:
    """A client's own error may carry its request, secrets and all, into a traceback or a log.

    Dask runs a task again if the cause is an `OSError`.
    """
    return OSError(reason(error)) if isinstance(error, OSError) else None
