"""`streamclust inspect`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import streamclust
from streamclust.cli.command import command
from streamclust.cli.parameters import sources
from streamclust.cli.screens import Parts
from streamclust.cli.terminal import Terminal
from streamclust.messages.notation import Grid
from streamclust.messages.wording import counted
from streamclust.options import INSPECT_OPTIONS

if TYPE_CHECKING:
    from streamclust.io.choosing.inspection import Inspection


@command(INSPECT_OPTIONS)
@sources
def inspect(terminal: Terminal, sources: tuple[str, ...], **options: Any) -> None:
    """Show which columns a fit would use, and why."""
    found = streamclust.inspect(sources, **options)
    terminal.show(asdict(found), _parts(found))


def _parts(found: "Inspection") -> Parts:
    from rich.filesize import decimal

    files = counted(len(found.files), f"{found.format} file")
    size = "" if found.bytes is None else f", {decimal(found.bytes)}"
    yield f"{counted(found.rows, 'row')} in {files}{size}."
    rows = [
        (c.name, c.type, f"{c.nulls:,}", "used" if c.used else f"no: {c.reason}")
        for c in found.columns
    ]
    yield Grid(["column", "type", "missing", "clustered"], rows, left=[0, 1, 3])
    yield ""
    yield from found.notes
    yield from (f"Warning: {warning}" for warning in found.warnings)
