"""`streamclust ingest`."""

from typing import TYPE_CHECKING, Any

import streamclust
from streamclust.cli.command import command, keep, labels_option, model_argument, sources
from streamclust.options import INGEST_OPTIONS

if TYPE_CHECKING:
    from streamclust.cli.terminal import Terminal


@command(INGEST_OPTIONS)
@model_argument
@sources
@labels_option()
@keep
def ingest(
    terminal: "Terminal", model: str, sources: tuple[str, ...], keep: str | None, **options: Any
) -> None:
    """Create or extend MODEL. Each file counts once.

    After a break, the same command resumes. The labels cover every SOURCE, counted before or not.
    """
    terminal.show_model(streamclust.ingest(model, sources, keep=keep or (), **options))
