"""`streamclust merge`."""

from typing import Any

import click

import streamclust
from streamclust.cli.command import command
from streamclust.cli.parameters import model_option, overwrite_option
from streamclust.cli.terminal import Terminal
from streamclust.options import RECLUSTER_OPTIONS


@command(RECLUSTER_OPTIONS)
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@model_option(required=True)
@overwrite_option
def merge(
    terminal: Terminal, models: tuple[str, ...], output: str, overwrite: bool, **options: Any
) -> None:
    """Combine models that were built on different data."""
    from streamclust.model.locking import writing_model

    with writing_model(output, made_from=models):
        merged = streamclust.merge(models, **options)
        merged.save(output, overwrite=overwrite)
    terminal.show_model(merged)
