"""Results go to standard output; progress, notes and warnings to standard error."""

import io
import json
import sys
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TextIO

from streamclust.cli.screens import Parts, Screen
from streamclust.errors import OutputError
from streamclust.feedback import Listener
from streamclust.messages.message import Message
from streamclust.messages.wording import reason

if TYPE_CHECKING:
    from streamclust.api import Model


class Terminal(Listener):
    def __init__(self, as_json: bool, quiet: bool, labels_on_stdout: bool) -> None:
        self._as_json = as_json
        self._quiet = quiet
        self._labels_on_stdout = labels_on_stdout
        self._has_compiled = False

    @property
    def width(self) -> int:
        return self._results.width

    def note(self, message: Message) -> None:
        if not self._quiet:
            self._aside.line(str(message), "dim")

    def warn(self, message: Message) -> None:
        self._aside.line(f"Warning: {message}", "yellow")

    def fail(self, text: str) -> None:
        self._aside.line(f"Error: {text}", "red")

    def compiling(self) -> None:
        if not self._has_compiled:
            self._has_compiled = True
            text = "Compiling for this processor. That takes some seconds, and happens once."
            self.note(Message(text, kind="compiling"))

    def advance(self, stage: str, rows: int | None = None, share: float | None = None) -> None:
        if not self._quiet:
            self._aside.advance(stage, rows, share)

    def end_progress(self) -> None:
        if not self._quiet:
            self._aside.end_progress()

    def show(self, result: Mapping[str, Any], parts: Parts) -> None:
        """Print `result` as JSON if that was asked for, and otherwise the `parts`."""
        self.end_progress()
        try:
            if self._as_json:
                print(json.dumps(result, allow_nan=False), flush=True)
            else:
                self._print(parts)
        except OSError as error:
            raise OutputError(f"Cannot write to standard output: {reason(error)}.") from error

    def show_model(self, model: "Model") -> None:
        def parts() -> Parts:  # a generator, so that JSON loads none of this
            from streamclust.cli.tables import model_parts

            yield from model_parts(model, self.width)

        self.show(model.to_dict(), parts())

    @cached_property
    def _aside(self) -> Screen:
        return _screen_for(sys.stderr)

    @cached_property
    def _results(self) -> Screen:
        return self._aside if self._labels_on_stdout else _screen_for(sys.stdout)

    def _print(self, parts: Parts) -> None:
        screen = self._results
        for index, part in enumerate(parts):
            if isinstance(part, str):
                screen.line(part)
                continue
            if index > 0:
                screen.line("")
            if part.title:
                screen.line(part.title, "bold")
            screen.table(part)
            for remark in part.remarks:
                screen.line(remark)


def _screen_for(stream: TextIO) -> Screen:
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")  # its encoding may lack a letter
    if not stream.isatty():
        return Screen(stream)
    from streamclust.cli.styled import StyledScreen

    return StyledScreen(stream)
