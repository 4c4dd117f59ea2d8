"""The errors that readers share. Each names the file."""

import contextlib
import difflib
import lzma
import tokenize
from collections.abc import Iterator, Sequence

import pyarrow as pa

from streamclust.errors import InputError, StreamclustError
from streamclust.messages.message import Message
from streamclust.messages.wording import listing, quote, reason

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
            Message(
                "Cannot read {name} as {title}: {reason}. It may be truncated or damaged; if it is "
                "in another format, name that with {--format}.",
                name=name,
                title=title,
                reason=reason(error),
            )
        ) from cause


def _stand_in(error: Exception) -> OSError | None:
    """A client's own error may carry its request, secrets and all, into a traceback or a log.

    Dask runs a task again if the cause is an `OSError`.
    """
    return OSError(reason(error)) if isinstance(error, OSError) else None


def no_such_column(name: str, known: Sequence[str], where: str) -> InputError:
    folded = {other.casefold(): other for other in known}
    nearest = difflib.get_close_matches(name.casefold(), folded, n=1)
    hint = f"Did you mean {quote(folded[nearest[0]])}?" if nearest else f"It has {listing(known)}."
    return InputError(f"{where} has no column {quote(name)}. {hint}")


def wrong_encoding(name: str, encoding: str = "UTF-8") -> InputError:
    return InputError(
        Message(
            "{name} is not {encoding} text. Name its encoding, as in {--encoding:cp1252}, or its "
            "format with {--format}.",
            name=name,
            encoding=encoding,
        )
    )
