"""Make a command of a function, and say how its run starts and ends."""

import contextlib
import functools
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import click

from streamclust.cli.parameters import Handler, SectionedCommand, flag_for
from streamclust.cli.streams import discard
from streamclust.cli.terminal import Terminal
from streamclust.errors import StreamclustError
from streamclust.feedback import listening
from streamclust.machine.limits import capping_the_process
from streamclust.messages.message import naming_flags


def command(names: Sequence[str]) -> Callable[[Handler], click.Command]:
    """Make a command that takes these options too.

    The handler gets `terminal`, its own parameters, and as keywords the options that were given.
    """

    def decorate(handler: Handler) -> click.Command:
        @functools.wraps(handler)
        def run(as_json: bool, quiet: bool, **parameters: Any) -> None:
            from streamclust.cli.warming import compile_ahead

            labels_on_stdout = parameters.get("labels") == "-"
            if as_json and labels_on_stdout:
                raise click.UsageError("--json and -o - would both write to standard output.")
            options = {name: parameters.pop(name) for name in names}
            given = {name: value for name, value in options.items() if value is not None}
            with (
                naming_flags(),
                _attended(Terminal(as_json, quiet, labels_on_stdout)) as terminal,
                capping_the_process(),
            ):
                if "memory" in names:
                    compile_ahead(given)
                handler(terminal, **parameters, **given)

        made = click.command(cls=SectionedCommand)(run)
        made.params += [flag_for(name) for name in names]
        made.params += [
            click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON object."),
            click.Option(["-q", "--quiet"], is_flag=True, help="Show no progress and no notes."),
        ]
        return made

    return decorate


@contextlib.contextmanager
def _attended(terminal: Terminal) -> Iterator[Terminal]:
    """Let the terminal hear the run, and turn a failure into one line and an exit status."""
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number is not None and signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, _interrupt)
    try:
        with listening(terminal):
            yield terminal
    except StreamclustError as error:
        terminal.fail(str(error))
        _leave(2)
    except KeyboardInterrupt:
        terminal.fail("Interrupted.")
        _leave(130)
    finally:
        terminal.end_progress()


def _interrupt(number: int, _: object) -> None:
    """Unwind as Ctrl-C does, so that no partial output is left."""
    signal.signal(number, lambda *_: None)  # a closing terminal sends its signal twice
    raise KeyboardInterrupt


def _leave(status: int) -> None:
    # If standard output is a closed pipe, Python would complain of it again as it exits.
    try:
        sys.stdout.flush()
    except OSError:
        discard(sys.stdout.fileno())
    sys.exit(status)
