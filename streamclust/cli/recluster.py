"""`streamclust recluster`."""

from typing import Any

import click

import streamclust
from streamclust.cli.command import command
from streamclust.cli.parameters import model_argument, model_option, overwrite_option
from streamclust.cli.terminal import Terminal
from streamclust.messages.message import Message
from streamclust.options import RECLUSTER_OPTIONS


@command(RECLUSTER_OPTIONS)
@model_argument
@model_option()
@click.option(
    "--rescale", is_flag=True, help="Scale the columns by all rows so far, not the first ones."
)
@overwrite_option
def recluster(
    terminal: Terminal, model: str, output: str | None, overwrite: bool, **options: Any
) -> None:
    """Cluster MODEL's summary again. No data is read."""
    from streamclust.model.locking import writing_model

    with writing_model(output, made_from=[model]):
        changed = streamclust.load(model).recluster(**options)
        if output is None:
            terminal.note(Message("The result is not saved; {-m:MODEL} saves it.", kind="unsaved"))
        else:
            changed.save(output, overwrite=overwrite)
    terminal.show_model(changed)
