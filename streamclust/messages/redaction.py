"""Take the secrets of URLs out of text: the user, the password, the query and the fragment.

Errors, notes and warnings pass through here as they are made, so no caller needs to.
"""

import re
from urllib.parse import unquote

# One slash is enough, since a `Path` of a URL keeps no more.
_SCHEME = r"(?<=[A-Za-z0-9]{2}):/{1,2}+"
# A password is often pasted with its slashes or spaces unescaped. A port tells a host from a user.
_PORT = r"[0-9]{1,5}(?:/|[.,:;)'\"]*(?:\s|$))"
_WITHIN_URL = r"(?:(?!://).)"
_USER = re.compile(
    rf"({_SCHEME})(?:[^\s/?#:\[]*:(?!{_PORT}|[\s:]){_WITHIN_URL}*?@(?:(?:(?!://)[^\s?])*@)?"
    r"|[^\s/?#]*@)"
)
_USER_WITHOUT_SCHEME = re.compile(r"(?<![^\s'\"(=])[A-Za-z][^\s/:'\"]*:[^\s/:]\S*@(?=\w)")
_QUERY = re.compile(r"(?<=[^\s'\"])[?#][\w%&=]\S*?(?=::[\w+.-]+:/|[.,:;)\]'\"]*(?:\s|$))")
_ENCODED_URL = re.compile(r"%3A(?:%2F|/){2}[^\s'\"]*", re.IGNORECASE)
# Without its scheme, a URL shows by a `?key=` after a host and path, or by a login before them.
_BARE_QUERY = re.compile(
    r"(?<![^\s'\"(])(\w[^\s/?'\"]*+/[^\s?'\"]*+)\?[\w%.-]+=\S*?(?=[.,:;)\]'\"]*(?:\s|$))"
)
_BARE_USER = re.compile(rf"{_USER_WITHOUT_SCHEME.pattern}(?=[\w.:-]+/)")


def redact(text: str) -> str:
    """A name or message with no secret of any URL in it. Text without a URL stays as it is."""
    url = re.search(f"{_SCHEME}|{_ENCODED_URL.pattern}", text, re.IGNORECASE)
    if url is None:
        return _BARE_USER.sub("", _BARE_QUERY.sub(r"\1", text))
    start = max(0, url.start() - 2)
    return text[:start] + _without_secrets(text[start:])


def redact_quoted(text: str) -> str:
    """Likewise for a library's text, which may quote a URL without its scheme or its host."""
    return _USER_WITHOUT_SCHEME.sub("", _without_secrets(text))


def redact_chain(error: BaseException | None) -> None:
    """Redact an exception and those that led to it, all of which a traceback prints."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        if redact(str(error)) != str(error):
            error.args = tuple(redact(str(part)) for part in error.args)
            for name in ("strerror", "filename", "filename2"):
                if isinstance(error, OSError) and (part := getattr(error, name)):
                    setattr(error, name, redact(str(part)))
        error = error.__cause__ or error.__context__


def _without_secrets(text: str) -> str:
    text = _ENCODED_URL.sub(_decoded_if_secret, text)
    return _QUERY.sub("", _USER.sub(r"\1", text))


def _decoded_if_secret(url: re.Match[str]) -> str:
    decoded = f"url{unquote(url[0])}"
    safe = _without_secrets(decoded)
    return url[0] if safe == decoded else safe.removeprefix("url")
