"""Hand freed memory back to the operating system."""

import ctypes
import sys

import pyarrow as pa


def release_unused() -> None:
    """Have the allocators hand back what has been freed, since it counts as resident."""
    pa.default_memory_pool().release_unused()
    # glibc would keep it for the thread that freed it, where no other thread can use it.
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
