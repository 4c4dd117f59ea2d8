"""`streamclust outliers`."""

from typing import TYPE_CHECKING, Any

import click

import streamclust
from streamclust.cli.command import (
    EXPLAINING_OPTIONS,
    command,
    keep_option,
    model_argument,
    sources,
)

if TYPE_CHECKING:
    from streamclust.cli.terminal import Terminal


@command(EXPLAINING_OPTIONS)
@model_argument
@sources
@click.option("-n", "n", metavar="N", help="The number of rows to list. [default: 20]")
@keep_option("Columns to show for each row.")
def outliers(
    terminal: "Terminal", model: str, sources: tuple[str, ...], keep: str | None, **options: Any
) -> None:
    """List the rows that fit their cluster in MODEL worst, and why."""
    from streamclust.cli.tables import render_grid
    from streamclust.explain.grids import outlier_grid

    found = streamclust.load(model).outliers(sources, keep=keep or (), **options)
    terminal.show(found.to_dict(), lambda: list(render_grid(outlier_grid(found)))[1:])
