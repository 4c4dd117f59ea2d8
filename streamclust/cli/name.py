"""`streamclust name`."""

import click

import streamclust
from streamclust.cli.command import command
from streamclust.cli.parameters import model_argument
from streamclust.cli.terminal import Terminal
from streamclust.errors import OptionError
from streamclust.messages.wording import quote


@command([])
@model_argument
@click.argument("pairs", metavar="[ID=NAME]...", nargs=-1)
@click.option("--auto", is_flag=True, help="Name those that have no name by what sets them apart.")
def name(terminal: Terminal, model: str, pairs: tuple[str, ...], auto: bool) -> None:
    """Name MODEL's clusters, in place.

    ID= takes a name away. With no names and no --auto, it only lists them.
    """
    from streamclust.model.locking import writing_model

    names = dict(map(_pair, pairs))
    with writing_model(model if names or auto else None, made_from=[model]):
        loaded = streamclust.load(model)
        if names or auto:
            loaded.rename(names, auto=auto).save(model)
    terminal.show(loaded.to_dict(), [loaded.describe().grid()])


def _pair(text: str) -> tuple[int, str]:
    id_, equals, name = text.partition("=")
    if not (equals and id_.strip().isdecimal()):
        raise OptionError(f'{quote(text)} is no pair of an id and a name, as in 0="Regulars".')
    return int(id_), name
