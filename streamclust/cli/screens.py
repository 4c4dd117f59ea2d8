"""Where text goes: a pipe or a file gets it plain, and only a terminal needs rich to be loaded."""

import shutil
from collections.abc import Iterable
from typing import TextIO

from streamclust.messages.notation import Grid
from streamclust.messages.wording import printable

Parts = Iterable[str | Grid]  # lines and tables

_WIDTH_IN_A_PIPE = 160


class Screen:
    """Plain text, with no progress."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    @property
    def width(self) -> int:
        return max(shutil.get_terminal_size().columns, _WIDTH_IN_A_PIPE)

    def line(self, text: str, style: str = "") -> None:
        print(printable(text), file=self._stream, flush=True)

    def table(self, grid: Grid) -> None:
        print(*grid.lines(), sep="\n", file=self._stream, flush=True)

    def advance(self, stage: str, rows: int | None, share: float | None) -> None:
        """Show progress, as a `Listener` is told it."""

    def end_progress(self) -> None:
        """Wipe it away."""
