"""What a URL names, apart from its secrets. A chain is URLs joined by `::`, as fsspec has it."""

import hashlib
import re
from urllib.parse import parse_qsl, unquote, urlsplit

from streamclust.errors import InputError
from streamclust.messages.wording import printable

ARROW_SCHEMES = ("s3", "gs", "gcs", "abfs", "abfss", "hdfs")
WEB_SCHEMES = ("http", "https")
_URL = re.compile(r"(?:\w+::)*[A-Za-z][A-Za-z0-9+.-]+://")
# Not the `::` of an IPv6 address or of a password, which `]` or `@` follows before any slash.
_JOINT = re.compile(r"::(?![^/]*[\]@])")
_TOKENS = {"sig", "signature", "token", "access_token"}
# A signature comes with parameters that say who made it and how long it lasts.
_PARTS_OF_SIGNATURE = {
    "x-amz-signature": "x-amz-.*",
    "x-goog-signature": "x-goog-.*",
    "signature": "expires|awsaccesskeyid|googleaccessid|key-pair-id|policy|x-amz-security-token",
    "sv": "sv|s[eprst]|sip|spr|srt|sk(oid|tid|[estv])",  # Azure's
}


def is_url(name: str) -> bool:
    return _URL.match(name) is not None


def links(url: str) -> list[str]:
    """The URLs of a chain. The last one is where the bytes are stored."""
    if scheme_of(url) in ARROW_SCHEMES + WEB_SCHEMES:  # these end a chain, whatever they hold
        return [url]
    first, *rest = _JOINT.split(url, maxsplit=1)
    return [first, *links(rest[0])] if rest else [first]


def scheme_of(url: str) -> str:
    return url.partition("://")[0].lower()


def local_if_possible(name: str) -> str:
    """A file:// URL as its path, so that outputs are checked against it too."""
    return unquote(urlsplit(name).path) if name.startswith("file://") else name


def public_name(url: str) -> str:
    """The URL without the user, password and query, which may hold secrets."""
    return printable("::".join(map(_public_link, links(url))))


def version_of(url: str, *marks: object) -> str:
    """A hash of an object's `marks`, such as its ETag, and of what else in `url` selects it.

    An ETag tells apart only the versions of one resource, and a name leaves out the query.
    """
    parts = urlsplit(url)
    query = parse_qsl(parts.query, keep_blank_values=True, errors="surrogateescape")
    keys = {key.lower() for key, _ in query}
    signing = [*_TOKENS, *(names for key, names in _PARTS_OF_SIGNATURE.items() if key in keys)]
    selecting = [pair for pair in query if not re.fullmatch("|".join(signing), pair[0].lower())]
    identity = (parts.username, parts.netloc.rpartition("@")[2], selecting, marks)
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:32]


def _public_link(link: str) -> str:
    scheme, separator, rest = link.partition("://")
    if not separator:
        return link
    authority = re.split("[/?#]", rest)[0]
    login, _, host = authority.rpartition("@")
    rest = rest.removeprefix(authority)
    if "[" in login or "]" in login or _cuts_password(scheme.lower(), login, host, rest):
        # A library would take part of the password for a host or a port, and complain of that.
        raise InputError(
            f"It is unclear where the password of the {scheme}:// URL ends. In a password, write "
            "%2F for /, %3F for ?, %23 for #, %5B for [ and %5D for ]. In a path, write %40 for @."
        )
    return f"{scheme.lower()}://{host}{re.split('[?#]', rest)[0]}"


def _cuts_password(scheme: str, login: str, host: str, rest: str) -> bool:
    """Whether what seems to be the host is rather a password, up to a slash or the like in it."""
    has_colon = ":" in host.rpartition("]")[2]
    if "@" not in rest or not (has_colon or ":" in login):
        return False
    if not rest.startswith("/"):
        return True
    if scheme in ("s3", "gs", "gcs"):  # a bucket has no port
        return has_colon
    if has_colon:
        return not re.search(":[0-9]{1,5}$", host)
    return "." not in host and host != "localhost"
