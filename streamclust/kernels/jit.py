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
    compiled = numba.njit(nogil=True, _nrt=True, forceinline=False, **_SETTINGS)(function)
    compiled._cache = cache_for(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile a step of a kernel. It cannot allocate, so array views in it cost nothing."""
    settings = {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True, **_SETTINGS}
    return cast(Function, numba.njit(**settings)(function))
