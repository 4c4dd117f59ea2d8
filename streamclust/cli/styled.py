"""Colours, tables that fold, and a progress bar, for a terminal.

Everything is printed as plain `Text`, so that users' names and values are never read as markup.
"""

import time
from typing import TextIO

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from streamclust.cli.screens import Screen
from streamclust.messages.notation import Grid
from streamclust.messages.wording import printable


class StyledScreen(Screen):
    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._console = Console(file=stream, highlight=False)
        self._bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=None),
            progress.TaskProgressColumn(),
            progress.TextColumn("{task.fields[pace]}"),
            progress.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            expand=True,
            redirect_stdout=False,
        )
        self._stage = ""
        self._started = 0.0

    @property
    def width(self) -> int:
        return self._console.width

    def line(self, text: str, style: str = "") -> None:
        self._console.print(Text(printable(text), style), soft_wrap=True)

    def table(self, grid: Grid) -> None:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for index, heading in enumerate(grid.headings):
            table.add_column(
                Text(printable(heading)),
                justify="left" if index in grid.left else "right",
                overflow="fold",
            )
        for row in grid.rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        self._console.print(table)

    def advance(self, stage: str, rows: int | None, share: float | None) -> None:
        if stage != self._stage:
            self._stage = stage
            self._started = time.monotonic()
            for task in self._bar.task_ids:
                self._bar.remove_task(task)
            self._bar.add_task(printable(stage), total=None, pace="")
            self._bar.start()
        if rows:
            rate = rows / max(1e-9, time.monotonic() - self._started)
            pace = f"{rows:,} rows, {rate:,.0f} rows/s"
            self._bar.update(self._bar.task_ids[0], completed=share, total=share and 1.0, pace=pace)

    def end_progress(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
