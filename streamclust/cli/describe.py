"""`streamclust describe`."""

from typing import TYPE_CHECKING, Any

import streamclust
from streamclust.cli.command import command, model_argument

if TYPE_CHECKING:
    from streamclust.cli.terminal import Terminal


@command([])
@model_argument
def describe(terminal: "Terminal", model: str, **options: Any) -> None:
    """Show MODEL's clusters, and the inputs that it has counted."""
    from streamclust.cli.tables import render_ledger, render_model

    loaded = streamclust.load(model)
    ledger = [
        {"name": record.name, "rows": record.rows, "bytes": record.size} for record in loaded.ledger
    ]
    parts = (*render_model(loaded, terminal.width), *render_ledger(loaded))
    terminal.show({**loaded.to_dict(), "ledger": ledger}, lambda: parts)
