"""The decorators through which all code is compiled.

Kernels release the GIL and are run by `threads`: numba's own `parallel=True` aborts under
threads or kills forked children. There is no `fastmath`, so NaN tests work and sums keep their
order.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from streamclust.kernels.cache import cache_for

Function = TypeVar("Function", bound=Callable[..., Any])

_SETTINGS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, or one that allocates."""
    return _cached(function, nogil=True, _nrt=True)


def short_kernel(function: Function) -> Function:
    """Compile a function whose call must be cheap: it keeps the GIL, and cannot allocate."""
    return _cached(function, nogil=False, _nrt=False)


def inline(function: Function) -> Function:
    """Compile a step of a kernel. It cannot allocate, so array views in it cost nothing."""
    settings = {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True, **_SETTINGS}
    return cast(Function, numba.njit(**settings)(function))


def _cached(function: Function, **settings: bool) -> Function:
    compiled = numba.njit(forceinline=False, **settings, **_SETTINGS)(function)
    compiled._cache = cache_for(function)
    return cast(Function, compiled)
