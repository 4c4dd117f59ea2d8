"""`streamclust fit`."""

from typing import Any

import streamclust
from streamclust.cli.command import command
from streamclust.cli.parameters import (
    keep_for_labels,
    labels_option,
    model_option,
    overwrite_option,
    sources,
)
from streamclust.cli.terminal import Terminal
from streamclust.options import FIT_OPTIONS


@command(FIT_OPTIONS)
@sources
@model_option()
@labels_option()
@keep_for_labels
@overwrite_option
def fit(terminal: Terminal, sources: tuple[str, ...], output: str | None, **options: Any) -> None:
    """Cluster files in one scan.

    A SOURCE is a Parquet, Arrow, CSV, JSON Lines or .npy file, a folder, a glob, a URL, or - for
    standard input.
    """
    is_saved = output is not None
    terminal.show_model(streamclust.fit(sources, model=output, hash_inputs=is_saved, **options))
