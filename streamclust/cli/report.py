"""`streamclust report`."""

from typing import Any

import click

import streamclust
from streamclust.cli.command import command
from streamclust.cli.parameters import (
    columns_option,
    model_argument,
    optional_sources,
    overwrite_option,
)
from streamclust.cli.terminal import Terminal
from streamclust.options import SCAN_OPTIONS


@command(SCAN_OPTIONS)
@model_argument
@optional_sources
@click.option("-o", "--output", metavar="FILE.html", required=True, help="Write the report here.")
@columns_option("--axes", "The map's columns. [default: principal components]")
@columns_option("--keep", "Columns to show for example rows and outliers.")
@overwrite_option
def report(
    terminal: Terminal, model: str, sources: tuple[str, ...], output: str, **options: Any
) -> None:
    """Write one HTML page about MODEL, which works offline.

    With a SOURCE, one scan makes the figures exact, and finds example rows and outliers.
    """
    from streamclust.io.outputs import check_output

    loaded = streamclust.load(model)
    check_output(output, [model])
    loaded.report(output, sources or None, **options)
    terminal.show({"report": output}, [f"Wrote {output}."])
