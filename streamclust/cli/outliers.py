"""`streamclust outliers`."""

from typing import Any

import click

import streamclust
from streamclust.cli.command import command
from streamclust.cli.parameters import columns_option, model_argument, sources
from streamclust.cli.terminal import Terminal
from streamclust.options import SCAN_OPTIONS


@command(SCAN_OPTIONS)
@model_argument
@sources
@click.option("-n", metavar="N", help="The number of rows to list. [default: 20]")
@columns_option("--keep", "Columns to show for each row.")
def outliers(terminal: Terminal, model: str, sources: tuple[str, ...], **options: Any) -> None:
    """List the rows that fit their cluster in MODEL worst, and why."""
    found = streamclust.load(model).outliers(sources, **options)
    terminal.show(found.to_dict(), [found.grid()])
