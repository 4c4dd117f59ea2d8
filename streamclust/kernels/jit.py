"""The decorators through which all code is compiled, and the cache of the result.

Kernels release the GIL and are run by `threads`: numba's own `parallel=True` aborts under
threads or kills forked children. There is no `fastmath`, so NaN tests work and sums keep their
order.
"""

import contextlib
import functools
import hashlib
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from streamclust\.([\w.]+) import", re.MULTILINE)
_SETTINGS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, or one that allocates."""
    compiled = numba.njit(nogil=True, _nrt=True, forceinline=False, **_SETTINGS)(function)
    shared_folder = numba.config.CACHE_DIR
    root = Path(shared_folder or platformdirs.user_cache_dir()) / "streamclust"
    numba.config.CACHE_DIR = str(root / _source_digest(Path(inspect.getfile(function))))
    # Without a writable folder there is no cache: numba's next choice, __pycache__, goes stale.
    with contextlib.suppress(OSError, RuntimeError):
        Path(numba.config.CACHE_DIR).mkdir(parents=True, exist_ok=True)
        compiled.enable_caching()
    numba.config.CACHE_DIR = shared_folder
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile a step of a kernel. It cannot allocate, so array views in it cost nothing."""
    settings = {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True, **_SETTINGS}
    return cast(Function, numba.njit(**settings)(function))


@functools.cache
def _source_digest(path: Path) -> str:
    """Hash a file with all that it imports from the package: numba only watches the one file."""
    seen, waiting = set(), [path]
    while waiting:
        if (current := waiting.pop()) not in seen:
            seen.add(current)
            waiting += _imported_files(current)
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    for source in sorted(seen):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


@functools.cache
def _imported_files(path: Path) -> list[Path]:
    files: list[Path] = []
    for module in _IMPORT.findall(path.read_text(encoding="utf-8")):
        place = _PACKAGE.joinpath(*module.split("."))
        files += place.glob("*.py") if place.is_dir() else [place.with_suffix(".py")]
    return files
