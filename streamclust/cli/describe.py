"""`streamclust describe`."""

from typing import TYPE_CHECKING, Any

import click

import streamclust
from streamclust.cli.command import command
from streamclust.cli.parameters import added_up, columns_option, model_argument, optional_sources
from streamclust.cli.screens import Parts
from streamclust.cli.terminal import Terminal
from streamclust.errors import OptionError
from streamclust.messages.message import Message
from streamclust.options import SCAN_OPTIONS
from streamclust.options.declare import parsed, whole_number

if TYPE_CHECKING:
    from streamclust.api import Model
    from streamclust.explain.description import Description


@command(SCAN_OPTIONS)
@model_argument
@optional_sources
@columns_option("--keep", "Columns to show for example rows, and whose commonest values to count.")
@click.option("-n", "--n-examples", metavar="N", help="Rows nearest each centre. [default: 3]")
@click.option(
    "--clusters",
    metavar="3,7",
    multiple=True,
    callback=added_up,
    help="Those to show. [default: the 40 largest]",
)
def describe(
    terminal: Terminal, model: str, sources: tuple[str, ...], clusters: str | None, **options: Any
) -> None:
    """Tell what MODEL's clusters are.

    It also lists the inputs that were counted. With a SOURCE, one scan makes the figures exact and
    finds quartiles, rules and example rows.
    """
    loaded = streamclust.load(model)
    chosen = None if clusters is None else _indices_of(loaded, clusters)
    described = loaded.describe(sources or None, **options)
    terminal.show(_as_json(loaded, described), _parts(loaded, described, chosen, terminal))


def _indices_of(model: "Model", text: str) -> list[int]:
    known = {id_: index for index, id_ in enumerate(model.ids.tolist())}
    ids = [parsed("clusters", part, whole_number(0)) for part in text.split(",")]
    if unknown := [id_ for id_ in ids if id_ not in known]:
        template = "The model has no cluster {id}. Leave out {--clusters} for a list."
        raise OptionError(Message(template, id=unknown[0]))
    return [known[id_] for id_ in ids]


def _as_json(model: "Model", described: "Description") -> dict[str, Any]:
    """What `fit` prints, with the description and the ledger worked in."""
    result = model.to_dict()
    more = described.to_dict()
    for cluster, further in zip(result["clusters"], more.pop("clusters"), strict=True):
        cluster |= further
    if model.state.layout.n_categorical:  # `columns` are then those of the centres
        more["dimensions"] = more.pop("columns")
    result["noise"] |= more.pop("noise")
    ledger = [{"name": r.name, "rows": r.rows, "bytes": r.size} for r in model.ledger]
    return {**result, **more, "ledger": ledger}


def _parts(
    model: "Model", described: "Description", chosen: list[int] | None, terminal: Terminal
) -> Parts:
    import numpy as np

    from streamclust.cli.tables import choice_parts, ledger_grid
    from streamclust.explain import grids
    from streamclust.model.overview import headline

    shown = described.largest() if chosen is None else np.array(chosen)
    yield headline(model.state)
    yield grids.basis(described)
    yield described.grid(shown)
    if len(shown) < len(described.ids):
        yield "--clusters picks others, and --json has all."
    if described.weights.any():
        yield grids.profile_grid(described, shown, terminal.width)
    if (quartiles := grids.quartile_grid(described, shown, terminal.width)) is not None:
        yield quartiles
    if described.rules:
        yield grids.rule_grid(described, described.rules, shown)
    yield from grids.data_grids(described, shown)
    yield from choice_parts(model)
    yield ledger_grid(model)
