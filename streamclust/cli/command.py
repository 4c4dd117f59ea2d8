"""What all commands share: flags made from the options, and how a run starts and ends."""

import dataclasses
import functools
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any

import click

from streamclust.errors import StreamclustError
from streamclust.feedback import listening
from streamclust.options import ASSIGN_OPTIONS, Options
from streamclust.options.declare import flag
from streamclust.options.engine import ProcessCap

Handler = Callable[..., None]

# The commands that explain a model read their files on this machine.
EXPLAINING_OPTIONS = [name for name in ASSIGN_OPTIONS if name != "scheduler"]

sources = click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
model_argument = click.argument("model")
optional_sources = click.argument("sources", metavar="[SOURCE]...", nargs=-1)


def keep_option(text: str) -> Callable[[Handler], Handler]:
    return click.option("--keep", metavar="A,B", help=text)


keep = keep_option("Columns to copy to the labels, and to show for medoids.")


def model_option(required: bool = False) -> Callable[[Handler], Handler]:
    return click.option(
        "-m", "--model", "output", metavar="MODEL", required=required, help="Save the model here."
    )


def labels_option(required: bool = False) -> Callable[[Handler], Handler]:
    text = "Write the labels to this .parquet, .csv, .tsv or .arrow file; - is standard output."
    return click.option(
        "-o", "--labels", "--output", "labels", metavar="LABELS", required=required, help=text
    )


def command(option_names: Sequence[str]) -> Callable[[Handler], click.Command]:
    """Make a command that takes these options too.

    The handler gets `terminal`, its own parameters, and as keywords the options that were given.
    """

    def decorate(handler: Handler) -> click.Command:
        @functools.wraps(handler)
        def run(as_json: bool, quiet: bool, **parameters: Any) -> None:
            from streamclust.cli.terminal import Terminal
            from streamclust.cli.warming import compile_ahead

            if as_json and parameters.get("labels") == "-":
                raise click.UsageError("--json and -o - would both write to standard output.")
            given = {k: v for k, v in parameters.items() if v is not None or k not in option_names}
            terminal = Terminal(as_json, quiet, labels_on_stdout=parameters.get("labels") == "-")
            # A request to stop unwinds as Ctrl-C does, so that no partial output is left.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            try:
                with terminal, listening(terminal):
                    if "memory" in option_names:
                        given["memory"] = ProcessCap(
                            Options(memory=given.get("memory", Options.memory)).memory
                        )
                        compile_ahead({k: v for k, v in given.items() if k in option_names})
                    handler(terminal, **given)
            except StreamclustError as error:
                terminal.fail(str(error))
                _leave(2)
            except KeyboardInterrupt:
                terminal.fail("Interrupted.")
                _leave(130)

        made = click.command()(run)
        made.params += [_as_flag(name) for name in option_names]
        made.params += [
            click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON object."),
            click.Option(["-q", "--quiet"], is_flag=True, help="Show no progress and no notes."),
        ]
        return made

    return decorate


def _as_flag(name: str) -> click.Option:
    field = next(field for field in dataclasses.fields(Options) if field.name == name)
    text = field.metadata["help"]
    if isinstance(field.default, bool):
        return click.Option([f"{flag(name)}/{flag('no_' + name)}", name], default=None, help=text)
    if field.default not in (None, ()) and "[default:" not in text:
        text += f" [default: {field.default}]"
    return click.Option(
        [*field.metadata["aliases"], flag(name), name], metavar=field.metadata["metavar"], help=text
    )


def _leave(status: int) -> None:
    # If standard output is a closed pipe, Python would complain of it again as it exits.
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)
