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
@click.option("--title", metavar="TEXT", help="The heading. [default: from the input's name]")
@columns_option("--axes", "The map's columns. [default: principal components]")
@columns_option("--keep", "Further columns to show for typical and unusual rows.")
@overwrite_option
def report(
    terminal: Terminal, model: str, sources: tuple[str, ...], output: str, **options: Any
) -> None:
    """Write one HTML page about MODEL, with a card for each cluster. It works offline.

    With a SOURCE, one scan makes the figures exact, and adds rules and unusual rows.
    """
    from streamclust.io.outputs import check_output

    loaded = streamclust.load(model)
    check_output(output, [model])
    loaded.report(output, sources or None, **options)
    terminal.show({"report": output}, [f"Wrote {output}."])
