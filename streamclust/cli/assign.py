"""`streamclust assign`."""

from typing import TYPE_CHECKING, Any

import streamclust
from streamclust.cli.command import command, keep, labels_option, model_argument, sources
from streamclust.notation import number
from streamclust.options import ASSIGN_OPTIONS
from streamclust.wording import counted

if TYPE_CHECKING:
    from streamclust.cli.terminal import Terminal


@command(ASSIGN_OPTIONS)
@model_argument
@sources
@labels_option(required=True)
@keep
def assign(
    terminal: "Terminal",
    model: str,
    sources: tuple[str, ...],
    labels: str,
    keep: str | None,
    **options: Any,
) -> None:
    """Label each row with its cluster in MODEL."""
    from streamclust.cli.tables import line
    from streamclust.io import check_output

    loaded = streamclust.load(model)
    if labels != "-":
        check_output(labels, [model], as_folder="scheduler" in options)
    found = loaded.assign(sources, labels, keep=keep or (), **options)
    counts, noise = found.counts, found.noise_weight
    result = {
        "rows_read": counts.rows_read,
        "rows_used": counts.rows_used,
        "rows_skipped": counts.rows_skipped,
        "missing": counts.missing,
        "cost": found.cost,
        "noise": {"weight": noise},
        "clusters": [
            {"id": id_, "weight": weight}
            for id_, weight in zip(loaded.ids.tolist(), found.weights.tolist(), strict=True)
        ],
    }
    skipped = (
        f", and left {counts.rows_skipped:,} with missing values null"
        if counts.rows_skipped
        else ""
    )
    amount = f"{noise:,.0f}" if loaded.options.weight is None else f"a weight of {number(noise)}"
    labelled = counted(counts.rows_used, "row") + (f" ({amount} as noise)" if noise else "")
    summary = f"Labelled {labelled}{skipped}. Cost: {number(found.cost, 7)}."
    terminal.show(result, lambda: [line(summary)])
