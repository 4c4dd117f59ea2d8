"""`streamclust inspect`."""

from typing import TYPE_CHECKING, Any

from streamclust.cli.command import command, sources
from streamclust.options import INSPECT_OPTIONS
from streamclust.wording import counted

if TYPE_CHECKING:
    from streamclust.cli.terminal import Terminal


@command(INSPECT_OPTIONS)
@sources
def inspect(terminal: "Terminal", sources: tuple[str, ...], **options: Any) -> None:
    """Show which columns a fit would use, and why."""
    from dataclasses import asdict

    from rich.filesize import decimal

    import streamclust
    from streamclust.cli.tables import line, table

    found = streamclust.inspect(sources, **options)
    files = counted(len(found.files), f"{found.format} file")
    size = "" if found.bytes is None else f", {decimal(found.bytes)}"
    rows = [
        (
            c.name,
            c.type,
            "" if c.nulls is None else f"{c.nulls:,}",
            "used" if c.used else f"no: {c.reason}",
        )
        for c in found.columns
    ]
    parts: list[Any] = [
        line(f"{counted(found.rows, 'row')} in {files}{size}."),
        line(""),
        table(["column", "type", "missing", "clustered"], rows, left=(0, 1, 3)),
        line(""),
        *map(line, found.notes),
        *(line(f"Warning: {warning}") for warning in found.warnings),
    ]
    terminal.show(asdict(found), lambda: parts)
