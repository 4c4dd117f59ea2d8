"""`streamclust ingest`."""

from typing import Any

import streamclust
from streamclust.cli.command import command
from streamclust.cli.parameters import (
    keep_for_labels,
    labels_option,
    model_argument,
    overwrite_option,
    sources,
)
from streamclust.cli.terminal import Terminal
from streamclust.options import INGEST_OPTIONS


@command(INGEST_OPTIONS)
@model_argument
@sources
@labels_option()
@keep_for_labels
@overwrite_option
def ingest(terminal: Terminal, model: str, sources: tuple[str, ...], **options: Any) -> None:
    """Create or extend MODEL. Each file counts once.

    After a break, the same command resumes. The labels cover every SOURCE, counted before or not.
    """
    terminal.show_model(streamclust.ingest(model, sources, **options))
