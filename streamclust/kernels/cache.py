"""The cache of compiled kernels, in the user's cache folder or under `NUMBA_CACHE_DIR`.

numba watches only the file that defines a kernel, so it would go on using code whose callees have
changed, even across an upgrade. Here a folder is named by a hash of all the sources involved.
"""

import contextlib
import functools
import hashlib
import inspect
import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.runtime import rtsys

from streamclust.feedback import listener
from streamclust.kernels.cache_files import cache_root, is_intact, used, with_checksum

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"\nfrom streamclust\.([\w.]+) import")
_read = functools.cache(Path.read_bytes)


def cache_for(function: Callable[..., Any]) -> Any:
    shared_folder = numba.config.CACHE_DIR
    folder = cache_root() / _source_digest(Path(inspect.getfile(function)))
    numba.config.CACHE_DIR = str(folder)
    try:
        cache = _Cache(function)
    except RuntimeError:  # numba found no folder that it can write to
        return _NoCache()
    finally:
        numba.config.CACHE_DIR = shared_folder
    # Where this folder cannot be written, numba chooses __pycache__, which would go stale.
    return cache if Path(cache.cache_path).is_relative_to(folder) else _NoCache()


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """A damaged file counts as absent, so its kernel is compiled and saved again.

    Garbled machine code would crash the process or miscalculate, so each file has a checksum.
    """

    def load(self, key: Any) -> Any:
        # After a failed save, the index can name a file that holds another signature.
        saved_key, compiled = super().load(key) or (None, None)
        return compiled if saved_key == key else None

    def save(self, key: Any, compiled: Any) -> None:
        super().save(key, (key, compiled))

    def _load_index(self) -> Any:
        used.add(path := Path(self._index_path))
        return super()._load_index() if is_intact(path) else {}

    def _load_data(self, name: str) -> Any:
        used.add(path := Path(self._data_path(name)))
        return super()._load_data(name) if is_intact(path) else None

    @contextlib.contextmanager
    def _open_for_write(self, path: str) -> Iterator[io.BytesIO]:
        used.add(Path(path))
        yield (content := io.BytesIO())
        with super()._open_for_write(path) as file:
            file.write(with_checksum(content.getvalue()))


class _Cache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load without setting up numba's whole compiler, which takes a quarter of a second."""
        rtsys.initialize(context)
        compiled = self._load_overload(signature, context)
        if compiled is None:
            _before_compiling()
            context.refresh()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk only means compiling again next time
            # Two processes that save different signatures at once would pick the same file name.
            from filelock import FileLock

            with FileLock(Path(self.cache_path, "lock")):
                super().save_overload(signature, compiled)


class _NoCache(NullCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> None:
        _before_compiling()


def _before_compiling() -> None:
    # Imported here, so that it is not among the sources that name a kernel's folder.
    from streamclust.machine.limits import require_room_to_compile

    require_room_to_compile()
    listener().compiling()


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
        target = _PACKAGE.joinpath(*module.decode().split("."))
        files += target.glob("*.py") if target.is_dir() else [target.with_suffix(".py")]
    return files
