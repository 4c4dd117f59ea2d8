"""`streamclust assign`."""

from typing import TYPE_CHECKING, Any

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
from streamclust.messages.notation import number
from streamclust.messages.wording import counted
from streamclust.options import ASSIGN_OPTIONS

if TYPE_CHECKING:
    from streamclust.api import Model
    from streamclust.model.assign import Assignment


@command(ASSIGN_OPTIONS)
@model_argument
@sources
@labels_option(required=True)
@keep_for_labels
@overwrite_option
def assign(
    terminal: Terminal, model: str, sources: tuple[str, ...], labels: str, **options: Any
) -> None:
    """Label each row with its cluster in MODEL."""
    from streamclust.io.outputs import check_output

    loaded = streamclust.load(model)
    if labels != "-":
        check_output(labels, [model], as_folder="scheduler" in options)
    found = loaded.assign(sources, labels, **options)
    terminal.show(_as_json(loaded, found), [_in_words(loaded, found)])


def _as_json(model: "Model", found: "Assignment") -> dict[str, Any]:
    clusters = zip(model.ids.tolist(), model.names, found.weights.tolist(), strict=True)
    return {
        "rows_read": found.counts.rows_read,
        "rows_used": found.counts.rows_used,
        "rows_skipped": found.counts.rows_skipped,
        "rows_filtered": found.counts.rows_filtered,
        "missing": found.counts.missing,
        "cost": found.cost,
        "noise": {"weight": found.noise_weight},
        "clusters": [{"id": id_, "name": name, "weight": weight} for id_, name, weight in clusters],
    }


def _in_words(model: "Model", found: "Assignment") -> str:
    text = f"Labelled {counted(found.counts.rows_used, 'row')}"
    if noise := found.noise_weight:
        amount = f"{noise:,.0f}" if model.options.weight is None else f"a weight of {number(noise)}"
        text += f" ({amount} as noise)"
    if skipped := found.counts.rows_skipped:
        text += f", and left {skipped:,} with missing values null"
    if filtered := found.counts.rows_filtered:
        text += f". Filtered out {counted(filtered, 'row')} by --where"
    return f"{text}. Cost: {number(found.cost, 7)}."
