"""Where compiled kernels are kept, and how a damaged file is known. It does not import numba."""

import os
from pathlib import Path

import platformdirs
import xxhash

_CHECKSUM_BYTES = 8

used: set[Path] = set()  # the files that this process has loaded, or has tried to save


def cache_root() -> Path:
    return Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir()) / "streamclust"


def with_checksum(content: bytes) -> bytes:
    """A pickle's reader does not notice what follows it."""
    return content + xxhash.xxh3_64_digest(content)


def is_intact(path: Path) -> bool:
    try:
        stored = path.read_bytes()
    except OSError:
        return False
    return stored == with_checksum(stored[:-_CHECKSUM_BYTES])
