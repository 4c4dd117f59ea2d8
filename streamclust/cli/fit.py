"""`streamclust fit`."""

from typing import TYPE_CHECKING, Any

import streamclust
from streamclust.cli.command import command, keep, labels_option, model_option, sources
from streamclust.options import FIT_OPTIONS

if TYPE_CHECKING:
    from streamclust.cli.terminal import Terminal


@command(FIT_OPTIONS)
@sources
@model_option()
@labels_option()
@keep
def fit(
    terminal: "Terminal",
    sources: tuple[str, ...],
    output: str | None,
    keep: str | None,
    **options: Any,
) -> None:
    """Cluster files in one scan.

    A SOURCE is a Parquet, Arrow, CSV, JSON Lines or .npy file, a folder, a glob, a URL, or - for
    standard input.
    """
    terminal.show_model(streamclust.fit(sources, model=output, keep=keep or (), **options))
