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
    counts = found.counts
    # Without row weights, the rows that no cluster holds are the noise.
    noise = counts.rows_used - int(found.weights.sum()) if loaded.options.weight is None else None
    result = {
        "rows_read": counts.rows_read,
        "rows_used": counts.rows_used,
        "rows_skipped": counts.rows_skipped,
        "missing": counts.missing,
        "cost": found.cost,
        **({} if noise is None else {"noise": {"weight": noise}}),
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
    labelled = counted(counts.rows_used, "row") + (f" ({noise:,} as noise)" if noise else "")
    summary = f"Labelled {labelled}{skipped}. Cost: {number(found.cost, 7)}."
    terminal.show(result, lambda: [line(summary)])
