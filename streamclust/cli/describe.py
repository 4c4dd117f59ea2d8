"""`streamclust describe`."""

from collections.abc import Iterator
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
from streamclust.errors import OptionError
from streamclust.options.declare import parsed, whole_number

if TYPE_CHECKING:
    from rich.console import RenderableType

    from streamclust.api import Model
    from streamclust.cli.terminal import Terminal
    from streamclust.explain.description import Description


@command(EXPLAINING_OPTIONS)
@model_argument
@optional_sources
@keep_option("Columns to show for the example rows. Text columns' commonest values are counted.")
@click.option("-n", "--n-examples", metavar="N", help="Rows nearest each centre. [default: 3]")
@click.option("--clusters", metavar="3,7", help="Those to show. [default: the 40 largest]")
def describe(
    terminal: "Terminal",
    model: str,
    sources: tuple[str, ...],
    keep: str | None,
    n_examples: str | None,
    clusters: str | None,
    **options: Any,
) -> None:
    """Tell what MODEL's clusters are, and which inputs it has counted.

    With a SOURCE, one scan makes the figures exact and finds example rows.
    """
    loaded = streamclust.load(model)
    places = None if clusters is None else _places(loaded, clusters)
    described = loaded.describe(sources or None, keep=keep or (), n_examples=n_examples, **options)
    result, more = loaded.to_dict(), described.to_dict()
    for cluster, further in zip(result["clusters"], more.pop("clusters"), strict=True):
        cluster |= further
    if loaded.state.layout.n_categorical:
        more["dimensions"] = more.pop("columns")
    result["noise"] |= more.pop("noise")
    ledger = [{"name": r.name, "rows": r.rows, "bytes": r.size} for r in loaded.ledger]
    terminal.show(
        {**result, **more, "ledger": ledger},
        lambda: _render(loaded, described, places, terminal.width),
    )


def _places(model: "Model", text: str) -> list[int]:
    known = {id_: place for place, id_ in enumerate(model.ids.tolist())}
    ids = [parsed("clusters", part, whole_number(0)) for part in text.split(",")]
    if unknown := [id_ for id_ in ids if id_ not in known]:
        raise OptionError(
            f"The model has no cluster {unknown[0]}. Leave out --clusters for a list."
        )
    return [known[id_] for id_ in ids]


def _render(
    model: "Model", described: "Description", places: list[int] | None, width: int
) -> Iterator["RenderableType"]:
    import numpy as np

    from streamclust.cli.tables import (
        line,
        render_centers,
        render_choice,
        render_grid,
        render_ledger,
    )
    from streamclust.explain import grids
    from streamclust.model.overview import headline

    shown = grids.largest(described) if places is None else np.array(places)
    yield line(headline(model.state))
    yield line(grids.basis(described))
    yield from render_grid(grids.cluster_grid(described, shown))
    if len(shown) < len(described.ids):
        yield line("--clusters picks others, and --json has all.")
    if model.state.layout.n_categorical:
        yield from render_centers(model, width, shown)
    if described.weights.any():
        yield from render_grid(grids.profile_grid(described, shown, width))
    for grid in grids.data_grids(described, shown):
        yield from render_grid(grid)
    yield from render_choice(model)
    yield from render_ledger(model)
