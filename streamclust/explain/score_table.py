"""The scores of one or several k as a table of text, for the terminal and the report."""

import math
from collections.abc import Sequence

from streamclust.messages.notation import Grid, column_of, share, showing
from streamclust.selection.choice import Choice, Scores

SCORE_NAMES = {
    "bic": "BIC",
    "sse": "SSE",
    "silhouette": "silhouette",
    "stability": "stability",
    "calinski_harabasz": "Calinski-Harabasz",
    "davies_bouldin": "Davies-Bouldin",
    "rmsstd": "RMSSTD",
    "r_squared": "R-squared",
    "bcv_wcv": "BCV/WCV",
}
_SHORT_NAMES = {"calinski_harabasz": "CH", "davies_bouldin": "DB", "r_squared": "R\u00b2"}
_MOST_SCORES = 40


def verdict(choice: Choice, weight_now: float) -> str:
    grown = " The model has grown since." if weight_now > 1.001 * choice.weight else ""
    return f"Picked k = {choice.picked:,}: {choice.rule}.{grown}"


def score_grid(every: Sequence[Scores], picked: int = 0, most: int = _MOST_SCORES) -> Grid:
    """Of too many rows, those nearest the `picked` k are shown."""
    nearest = sorted(every, key=lambda row: abs(math.log(row.k / max(1, picked))))
    rows = sorted(nearest[:most], key=lambda row: row.k)
    estimated = {name for row in rows for name in row.estimated}
    names = [
        name
        for name in SCORE_NAMES
        if name not in ("bic", "stability") or any(getattr(row, name) is not None for row in rows)
    ]
    columns = [["k", *(f"{'> ' if row.k == picked else ''}{row.k}" for row in rows)]]
    for name in names:
        heading = _SHORT_NAMES.get(name, SCORE_NAMES[name]) + ("*" if name in estimated else "")
        columns.append([heading, *_score_cells(name, [getattr(row, name) for row in rows])])
    columns.append(["smallest", *(share(row.smallest_share) for row in rows)])
    remarks = ["CH is Calinski-Harabasz, and DB Davies-Bouldin (lower is better)."]
    if "stability" in names:
        remarks.append("Stability is near 1 where resamples of the data give the same clusters.")
    if estimated:
        remarks.append("* marks an estimate; the others are exact for the clusters of entries.")
    else:
        remarks.append("The other scores are exact." if "stability" in names else "All are exact.")
    if len(rows) < len(every):
        remarks.append(showing(f"{len(rows)} of the {len(every):,} k that were tried"))
    return Grid.of_columns(columns, title="Scores", remarks=remarks)


def _score_cells(name: str, values: Sequence[float | None]) -> list[str]:
    if name == "bic":
        return column_of(values)
    if name in ("silhouette", "stability", "davies_bouldin", "r_squared"):
        return ["-" if value is None else f"{value:z.3f}" for value in values]
    # The others span orders of magnitude.
    return ["-" if value is None else _short(value) for value in values]


def _short(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= value < 1e7 else f"{value:#.4g}".rstrip(".")
