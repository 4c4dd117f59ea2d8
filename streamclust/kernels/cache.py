"""The cache of compiled kernels, in the user's cache folder or under `NUMBA_CACHE_DIR`.

numba watches only the file that defines a kernel, so it would go on using code whose callees have
changed, even across an upgrade. Here a folder is named by a hash of all the sources involved.
"""

import contextlib
import functools
import hashlib
import inspect
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.caching import FunctionCache, NullCache
from numba.core.runtime import rtsys

from streamclust.feedback import listener

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"\nfrom streamclust\.([\w.]+) import")
_read = functools.cache(Path.read_bytes)


def cache_for(function: Callable[..., Any]) -> Any:
    shared_folder = numba.config.CACHE_DIR
    folder = _root() / _source_digest(Path(inspect.getfile(function)))
    numba.config.CACHE_DIR = str(folder)
    try:
        cache = _Cache(function)
    except RuntimeError:  # numba found no folder that it can write to
        return NullCache()
    finally:
        numba.config.CACHE_DIR = shared_folder
    # Where this folder cannot be written, numba chooses __pycache__, which would go stale.
    return cache if Path(cache.cache_path).is_relative_to(folder) else NullCache()


def marker_for(job: str) -> Path:
    """A file whose presence says that this version has compiled all that `job` needs."""
    digest = hashlib.sha256(f"{job} {sys.version} {numba.__version__}".encode())
    for source in sorted(_PACKAGE.rglob("*.py")):
        digest.update(source.read_bytes())
    _root().mkdir(parents=True, exist_ok=True)
    return _root() / f"{digest.hexdigest()[:16]}.ready"


def _root() -> Path:
    return Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir()) / "streamclust"


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load without setting up numba's whole compiler, which takes a quarter of a second."""
        rtsys.initialize(context)
        compiled = self._load_overload(signature, context)
        if compiled is None:
            listener().compiling()
            context.refresh()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk only means compiling again next time
            # Two processes that save different signatures at once would pick the same file name.
            from filelock import FileLock

            with FileLock(Path(self.cache_path, "lock")):
                super().save_overload(signature, compiled)


@functools.cache
def _source_digest(path: Path) -> str:
    """Hash a file with all that it imports from the package."""
    seen, waiting = set(), [path]
    while waiting:
        if (current := waiting.pop()) not in seen:
            seen.add(current)
            waiting += _imported_files(current)
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    for source in sorted(seen, key=str):
        digest.update(_read(source))
    return digest.hexdigest()[:16]


@functools.cache
def _imported_files(path: Path) -> list[Path]:
    files: list[Path] = []
    for module in _IMPORT.findall(b"\n" + _read(path)):
        place = _PACKAGE.joinpath(*module.decode().split("."))
        files += place.glob("*.py") if place.is_dir() else [place.with_suffix(".py")]
    return files
