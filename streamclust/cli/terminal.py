"""Results go to standard output; progress, notes and warnings to standard error.

Everything is printed as plain `Text`, so that users' names and values are never read as markup.
"""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from rich.console import Console, RenderableType
from rich.progress import (
    BarColumn,
    Progress,
    SpinnerColumn,
    TaskProgressColumn,
    TextColumn,
    TimeRemainingColumn,
)
from rich.text import Text

from streamclust.errors import OutputError
from streamclust.feedback import Listener
from streamclust.wording import printable, reason

if TYPE_CHECKING:
    from streamclust.api import Model

_WIDTH_IN_A_PIPE = 160


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise  # rich would exit without a word


class Terminal(Listener):
    def __init__(self, as_json: bool, quiet: bool, labels_on_stdout: bool = False) -> None:
        self._as_json, self._quiet = as_json, quiet
        self._aside = Console(stderr=True, highlight=False)
        self._results = _Console(stderr=labels_on_stdout, highlight=False)
        if not self._results.is_terminal:
            self._results.width = max(self._results.width, _WIDTH_IN_A_PIPE)
        self._progress = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=None),
            TaskProgressColumn(),
            TextColumn("{task.fields[pace]}"),
            TimeRemainingColumn(),
            console=self._aside,
            transient=True,
            expand=True,
            redirect_stdout=False,
            disable=quiet or not self._aside.is_terminal,
        )
        self._stage, self._started, self._has_compiled = "", 0.0, False

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *raised: object) -> None:
        self._end_progress()

    @property
    def width(self) -> int:
        return self._results.width

    def note(self, text: str) -> None:
        if not self._quiet:
            self._say("", text, "dim")

    def warn(self, text: str) -> None:
        self._say("Warning: ", text, "yellow")

    def fail(self, text: str) -> None:
        self._say("Error: ", text, "red")

    def compiling(self) -> None:
        if not self._has_compiled:
            self._has_compiled = True
            self.note("Compiling for this processor. That takes some seconds, and happens once.")

    def advance(self, stage: str, rows: int | None = None, share: float | None = None) -> None:
        if stage != self._stage:
            for task in self._progress.task_ids:
                self._progress.remove_task(task)
            self._task = self._progress.add_task(printable(stage), total=None, pace="")
            self._stage, self._started = stage, time.monotonic()
        if rows:
            rate = rows / max(1e-9, time.monotonic() - self._started)
            pace = f"{rows:,} rows, {rate:,.0f} rows/s"
            self._progress.update(self._task, completed=share, total=share and 1.0, pace=pace)

    def show(
        self, result: Mapping[str, Any], render: Callable[[], Iterable[RenderableType]]
    ) -> None:
        """Print `result` as JSON if that was asked for, and otherwise what `render` gives."""
        self._end_progress()
        try:
            if self._as_json:
                print(json.dumps(result, allow_nan=False), flush=True)
            else:
                for part in render():
                    for text in [part] if isinstance(part, Text) else self._lines_of(part):
                        self._results.print(text, soft_wrap=True)
        except OSError as error:
            raise OutputError(f"Cannot write to standard output: {reason(error)}.") from error

    def show_model(self, model: "Model") -> None:
        from streamclust.cli.tables import render_model

        self.show(model.to_dict(), lambda: render_model(model, self.width))

    def _lines_of(self, table: RenderableType) -> Iterator[Text]:
        """Without the spaces that pad the last column."""
        for segments in self._results.render_lines(table, pad=False):
            text = Text.assemble(*((part.text, part.style or "") for part in segments))
            text.rstrip()
            yield text

    def _say(self, kind: str, text: str, style: str) -> None:
        self._aside.print(Text(kind + printable(text), style), soft_wrap=True)

    def _end_progress(self) -> None:
        if not self._progress.disable:
            self._progress.stop()
