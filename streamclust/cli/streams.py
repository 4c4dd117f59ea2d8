"""Let a run outlive its standard streams: notes and progress are worth less than its results."""

import contextlib
import io
import os
import sys
from typing import Any


class _BestEffort(io.FileIO):
    def write(self, data: Any) -> int:
        with contextlib.suppress(OSError):  # a closed pipe, a full disk, a terminal that hung up
            if (count := super().write(data)) is not None:
                return count
        return len(data)


def secure_streams() -> None:
    """Open those that are closed, or an output would take their place and get their text."""
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            # Results cannot be written, and so are not lost in silence.
            discard(descriptor, os.O_WRONLY if name == "stderr" else os.O_RDONLY)
            setattr(sys, name, os.fdopen(descriptor, "w" if descriptor else "r", closefd=False))
    raw = _BestEffort(2, "w", closefd=False)
    sys.stderr = io.TextIOWrapper(
        io.BufferedWriter(raw), sys.stderr.encoding, "backslashreplace", line_buffering=True
    )


def discard(descriptor: int, mode: int = os.O_WRONLY) -> None:
    os.dup2(os.open(os.devnull, mode), descriptor)
