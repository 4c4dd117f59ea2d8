"""The arguments and flags that commands share, and how their help is laid out."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Sequence

import click

from streamclust.messages.redaction import redact
from streamclust.options import Options, option_names
from streamclust.options.declare import flag
from streamclust.options.engine import (
    IngestOptions,
    MethodOptions,
    RefineOptions,
    RunOptions,
    SummaryOptions,
)
from streamclust.options.table import ColumnOptions, FormatOptions

Handler = Callable[..., None]

_SECTIONS = {
    "The method": option_names(MethodOptions, RefineOptions),
    "Columns": option_names(ColumnOptions),
    "Distance and the summary": option_names(SummaryOptions),
    "Reading files": option_names(FormatOptions),
    "The machine": option_names(RunOptions, IngestOptions),
}
_HEADINGS = {name: heading for heading, names in _SECTIONS.items() for name in names}

sources = click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
model_argument = click.argument("model")
optional_sources = click.argument("sources", metavar="[SOURCE]...", nargs=-1)


overwrite_option = click.option(
    "--overwrite",
    is_flag=True,
    help="Let an output replace a file that is otherwise protected. An input is never replaced.",
)


def columns_option(name: str, text: str) -> Callable[[Handler], Handler]:
    return click.option(name, metavar="A,B", help=text, multiple=True, callback=added_up)


def added_up(
    context: click.Context, parameter: click.Parameter, given: Sequence[str]
) -> str | None:
    """A list that is given several times, as one."""
    return ",".join(given) if given else None


keep_for_labels = columns_option(
    "--keep", "Columns to copy to the labels, and to show for medoids. '*' is all."
)


def model_option(required: bool = False) -> Callable[[Handler], Handler]:
    return click.option(
        "-m", "--model", "output", metavar="MODEL", required=required, help="Save the model here."
    )


def labels_option(required: bool = False) -> Callable[[Handler], Handler]:
    text = "Write the labels to this .parquet, .csv, .tsv or .arrow file; - is standard output."
    return click.option(
        "-o", "--labels", "--output", "labels", metavar="LABELS", required=required, help=text
    )


def flag_for(name: str) -> click.Option:
    """The flag of one of the `Options`. Its value is None unless it is given."""
    field = next(field for field in dataclasses.fields(Options) if field.name == name)
    text = field.metadata["help"]
    if isinstance(field.default, bool):
        return click.Option([f"{flag(name)}/{flag('no_' + name)}", name], default=None, help=text)
    if field.default not in (None, ()) and "[default:" not in text:
        text += f" [default: {field.default}]"
    metavar = field.metadata["metavar"]
    is_list = metavar.startswith(("A,B", "A="))
    return click.Option(
        [*field.metadata["aliases"], flag(name), name],
        metavar=metavar,
        help=text,
        multiple=is_list,
        callback=added_up if is_list else None,
    )


class SectionedCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:  # which repeats an argument, perhaps a URL
            raise click.UsageError(redact(error.format_message()), error.ctx) from None

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Under headings, since a fit has some fifty."""
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections[_HEADINGS.get(parameter.name or "", "Options")].append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)
