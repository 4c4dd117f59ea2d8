"""`streamclust report`."""

from typing import TYPE_CHECKING, Any

import click

import streamclust
from streamclust.cli.command import (
    EXPLAINING_OPTIONS,
    command,
    keep_option,
    model_argument,
    optional_sources,
)

if TYPE_CHECKING:
    from streamclust.cli.terminal import Terminal


@command(EXPLAINING_OPTIONS)
@model_argument
@optional_sources
@click.option("-o", "--output", metavar="FILE.html", required=True, help="Write the report here.")
@click.option("--axes", metavar="X,Y", help="The map's columns. [default: principal components]")
@keep_option("Columns to show for example rows and outliers.")
def report(
    terminal: "Terminal",
    model: str,
    sources: tuple[str, ...],
    output: str,
    axes: str | None,
    keep: str | None,
    **options: Any,
) -> None:
    """Write one HTML page about MODEL, which works offline.

    With a SOURCE, one scan makes the figures exact, and finds example rows and outliers.
    """
    from streamclust.cli.tables import line
    from streamclust.io import check_output

    loaded = streamclust.load(model)
    check_output(output, [model])
    loaded.report(output, sources or None, keep=keep or (), axes=axes or (), **options)
    terminal.show({"report": output}, lambda: [line(f"Wrote {output}.")])
