"""A file behind an HTTP URL, through urllib3, which tries a failed request again.

It does so too when a body breaks off, if that is fetched whole. So a file is fetched in ranges
wherever the server allows. Otherwise it is one stream, and a break is an error.
"""

import base64
import contextlib
import functools
import http
import io
import logging
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

import fsspec
import urllib3

from streamclust.io.background import REQUESTS_AT_ONCE
from streamclust.io.files import CODECS
from streamclust.io.formats.readers import format_by_name
from streamclust.io.opening.urls import public_name, version_of
from streamclust.messages.redaction import redact_quoted

# The pauses are 0, 0.5, 1, 2 and 4 seconds, or what the server asks for.
RETRY = urllib3.Retry(
    total=None,
    connect=3,
    read=5,
    status=5,
    other=0,
    redirect=10,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    backoff_factor=0.25,
    retry_after_max=60,
    raise_on_status=False,
)
# Ranges double between these sizes while reading goes straight on, to make up for their delay.
FIRST_RANGE_BYTES, MOST_RANGE_BYTES = 64 << 10, 8 << 20
_TIMEOUT = urllib3.Timeout(connect=30, read=300)  # seconds; a server may build its file first
_CHANGED = "it changed while it was being read"


class Download:
    """What the server says of a URL. Making one asks it, and fetches no more than a byte."""

    def __init__(self, url: str) -> None:
        self.name = public_name(url)
        parts = urlsplit(url)
        user, _, host = parts.netloc.rpartition("@")
        self._url = parts._replace(netloc=host).geturl()
        self._headers = {"Accept-Encoding": "identity"}
        if user:  # urllib3 drops this header when it is redirected to another host
            login = base64.b64encode(unquote_to_bytes(user if ":" in user else f"{user}:"))
            self._headers["Authorization"] = f"Basic {login.decode()}"
        answer = self._describe()
        # The Content-Encoding of a.csv.gz only repeats its name, and the reader unpacks it.
        self.decodes = _is_encoded(answer) and not self.name.lower().endswith(tuple(CODECS))
        self.size = None if self.decodes else _size(answer)
        self._etag = _strong_etag(answer)
        redirects = [step.redirect_location for step in answer.retries.history]
        targets = [version_of(target, urlsplit(target).path) for target in redirects if target]
        self.version = self._etag and version_of(url, self._etag, *targets)
        offers_ranges = answer.status == 206 or answer.headers.get("Accept-Ranges") == "bytes"
        self.can_seek = self.size is not None and offers_ranges

    def open(self) -> io.BufferedReader:
        if self.size is not None and (self.size <= MOST_RANGE_BYTES or self._serves_ranges):
            return io.BufferedReader(_Ranges(self, self.size))
        return io.BufferedReader(_Stream(self))

    def get(self, span: range | None = None, streams: bool = False) -> Any:
        answer = self._request("GET", span, streams)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(answer.close)
            _check_status(answer)
            if self._etag and _strong_etag(answer) not in (None, self._etag):
                raise ConnectionError(_CHANGED)
            on_failure.pop_all()
        return answer

    @functools.cached_property
    def _serves_ranges(self) -> bool:
        """Some servers do without saying so, and some say so and send everything."""
        with self.get(range(1), streams=True) as answer:
            return bool(answer.status == 206)

    def _describe(self) -> Any:
        answer = self._request("HEAD")
        size = _size(answer)
        needs_no_size = size is None and format_by_name(self.name) in ("csv", "jsonl")
        if answer.status == 200 and (size or needs_no_size):
            return answer
        # A signed URL is good for GET alone, and some servers give every HEAD a length of 0.
        with self._request("GET", range(1), streams=True) as answer:
            if answer.status != 416:  # an empty file has no first byte
                _check_status(answer)
            return answer

    def _request(self, method: str, span: range | None = None, streams: bool = False) -> Any:
        wanted = {"Range": f"bytes={span.start}-{span.stop - 1}"} if span else {}
        with _in_plain_words():
            return _pool().request(
                method,
                self._url,
                headers=self._headers | wanted,
                retries=RETRY,
                preload_content=not streams,
                decode_content=False,
            )


class WebFileSystem(fsspec.AbstractFileSystem):  # type: ignore[misc]
    """One download under any path, for Arrow to read or for a chain of URLs to end in."""

    protocol, cachable = "streamclust-web", False

    def __init__(self, download: Download, **options: Any) -> None:
        super().__init__(**options)
        self._download = download

    def info(self, path: str, **options: Any) -> dict[str, Any]:
        return {"name": path, "size": self._download.size, "type": "file"}

    def ls(self, path: str, detail: bool = True, **options: Any) -> list[Any]:
        return [self.info(path) if detail else path]

    def _open(self, path: str, *arguments: Any, **options: Any) -> io.BufferedReader:
        return self._download.open()


class _Ranges(io.RawIOBase):
    def __init__(self, download: Download, size: int) -> None:
        self._download, self.size = download, size
        self._position = self._start = 0
        self._held = memoryview(b"")  # the bytes from `_start` on

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self.size:
            return 0
        if not 0 <= self._position - self._start < len(self._held):
            self._fetch(len(buffer))
        data = self._held[self._position - self._start :][: len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _fetch(self, wanted: int) -> None:
        goes_on = self._position == self._start + len(self._held)
        length = max(wanted, FIRST_RANGE_BYTES, 2 * len(self._held) if goes_on else 0)
        stop = min(self._position + min(length, MOST_RANGE_BYTES), self.size)
        span = range(self._position, stop)
        is_whole = self.size <= MOST_RANGE_BYTES and not self._download.can_seek
        answer = self._download.get(None if is_whole else span)
        if _size(answer) not in (None, self.size):
            raise ConnectionError(_CHANGED)
        if answer.status != 206:
            span = range(self.size)
        elif not answer.headers.get("Content-Range", "").startswith(f"bytes {span.start}-"):
            raise ConnectionError("the server sent another part of it than was asked for")
        if len(answer.data) != len(span):
            raise _incomplete(len(answer.data), len(span))
        self._start, self._held = span.start, memoryview(answer.data)


class _Stream(io.RawIOBase):
    def __init__(self, download: Download) -> None:
        self._download, self.size = download, download.size
        self._position = 0
        self._closing = contextlib.ExitStack()
        self._answer = self._closing.enter_context(download.get(streams=True))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True  # so that `seek` is reached, and says what to do

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        raise ConnectionError(
            "its format is read in parts, which the server does not send. Download it, or put "
            "simplecache:: before the URL"
        )

    def readinto(self, buffer: Any) -> int:
        with _in_plain_words():
            data = self._answer.read(len(buffer), decode_content=self._download.decodes)
        if not data and self.size is not None and self._position != self.size:
            raise _incomplete(self._position, self.size)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._closing.close()
        super().close()


@functools.cache
def _pool() -> urllib3.PoolManager:
    for name in ("connection", "connectionpool", "poolmanager", "util.retry"):
        logging.getLogger(f"urllib3.{name}").addFilter(_redact_record)  # they log each query
    return urllib3.PoolManager(maxsize=REQUESTS_AT_ONCE, timeout=_TIMEOUT)


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact_quoted(record.getMessage()), ()
    return True


@contextlib.contextmanager
def _in_plain_words() -> Iterator[None]:
    try:
        yield
    except urllib3.exceptions.HTTPError as error:
        cause = error.reason if isinstance(error, urllib3.exceptions.MaxRetryError) else error
        if isinstance(cause, urllib3.exceptions.ProtocolError):
            raise ConnectionError("the connection broke before the download was whole") from None
        raise ConnectionError(f"it was not reached ({redact_quoted(str(cause))})") from None


def _check_status(answer: Any) -> None:
    if answer.status == 404:
        raise ConnectionError("it was not found")
    if answer.status not in (200, 206):
        # Not the server's own phrase, which may repeat the request.
        phrase = next((known.phrase for known in http.HTTPStatus if known == answer.status), "")
        raise ConnectionError(f"the server answered {answer.status} {phrase}")


def _incomplete(received: int, promised: int) -> ConnectionError:
    return ConnectionError(f"the server sent {received:,} bytes in place of {promised:,}")


def _size(answer: Any) -> int | None:
    """Of the whole file."""
    header = "Content-Range" if answer.status in (206, 416) else "Content-Length"
    size = answer.headers.get(header, "").rpartition("/")[2]
    return int(size) if size.isdecimal() else None


def _is_encoded(answer: Any) -> bool:
    return answer.headers.get("Content-Encoding", "") not in ("", "identity")


def _strong_etag(answer: Any) -> str | None:
    """A weak one may stay the same when the bytes change."""
    etag: str = answer.headers.get("ETag", "")
    return None if etag.startswith("W/") or not etag.strip('"') else etag


fsspec.register_implementation(WebFileSystem.protocol, WebFileSystem, clobber=True)
