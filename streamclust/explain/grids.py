"""Scores, descriptions and outliers as tables of text, for the terminal and the report."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from streamclust.arrays import Ints
from streamclust.engine.choice import Choice, Scores
from streamclust.notation import Grid, column_of, common_form, number, share, shortened
from streamclust.wording import counted

if TYPE_CHECKING:
    from streamclust.explain.description import Description
    from streamclust.explain.outliers import Outliers

SCORE_NAMES = {
    "bic": "BIC",
    "sse": "SSE",
    "silhouette": "silhouette",
    "calinski_harabasz": "Calinski-Harabasz",
    "davies_bouldin": "Davies-Bouldin",
    "rmsstd": "RMSSTD",
    "r_squared": "R-squared",
    "bcv_wcv": "BCV/WCV",
}
_SHORT_NAMES = {"calinski_harabasz": "CH", "davies_bouldin": "DB", "r_squared": "R\u00b2"}
_MOST_CLUSTERS, _MOST_COLUMNS, _MOST_SCORES = 40, 12, 40


def verdict(choice: Choice, weight_now: float) -> str:
    grown = " The model has grown since." if weight_now > 1.001 * choice.weight else ""
    return f"Picked k = {choice.picked:,}: {choice.rule}.{grown}"


def score_grid(every: Sequence[Scores], picked: int = 0, most: int = _MOST_SCORES) -> Grid:
    """Of too many rows, those nearest the `picked` k are shown."""
    nearest = sorted(every, key=lambda row: abs(np.log(row.k / max(1, picked))))
    rows = sorted(nearest[:most], key=lambda row: row.k)
    estimated = {name for row in rows for name in row.estimated}
    columns = [["k", *(f"{'> ' if row.k == picked else ''}{row.k}" for row in rows)]]
    for name, heading in SCORE_NAMES.items():
        values = [getattr(row, name) for row in rows]
        if name in ("silhouette", "davies_bouldin", "r_squared"):
            cells = ["-" if value is None else f"{value:z.3f}" for value in values]
        elif name == "bic":
            cells = column_of(values)
        else:  # these span orders of magnitude
            cells = ["-" if value is None else _short(value) for value in values]
        if name != "bic" or values[0] is not None:
            columns.append([_SHORT_NAMES.get(name, heading) + "*" * (name in estimated), *cells])
    columns.append(["smallest", *(share(row.smallest_share) for row in rows)])
    exactness = (
        "* marks an estimate; the others are exact for the clusters of entries."
        if estimated
        else "All are exact."
    )
    remarks = ["CH is Calinski-Harabasz, and DB Davies-Bouldin (lower is better).", exactness]
    if len(rows) < len(every):
        remarks.append(_showing(f"{len(rows)} of the {len(every):,} k that were tried"))
    headings, *cells_by_row = zip(*columns, strict=True)
    return Grid(headings, cells_by_row, title="Scores", remarks=remarks)


def largest(described: "Description", most: int = _MOST_CLUSTERS) -> Ints:
    """The places of the clusters that are shown, in the order of their ids."""
    return np.sort(np.argsort(-described.weights, kind="stable")[:most])


def cluster_grid(described: "Description", shown: Ints | None = None) -> Grid:
    shown, shares = largest(described) if shown is None else shown, described.shares
    rows = [
        (
            str(described.ids[place]),
            number(described.weights[place]),
            share(shares[place]),
            ", ".join(described.traits[place])
            or ("near the average" if described.weights[place] else ""),
        )
        for place in shown
    ]
    if described.noise_weight:
        rows.append(("-1", number(described.noise_weight), share(1 - shares.sum()), "noise"))
    remarks = []
    if len(shown) < len(described.ids):
        remarks.append(_showing(f"{len(shown):,} of {len(described.ids):,} clusters"))
    headings = ["cluster", described.weight_name, "share", "set apart by"]
    return Grid(headings, rows, [3], "Clusters", remarks)


def profile_grid(described: "Description", shown: Ints, room: int) -> Grid:
    """Means and spreads of as many of the most separating columns as fit in `room` characters."""
    columns = [["cluster", *map(str, described.ids[shown]), "separation"]]
    room -= len("separation")
    for place in described.most_separating[:_MOST_COLUMNS]:
        means, spreads = described.means[shown, place], described.spreads[shown, place]
        form = common_form([*means[np.isfinite(means)]], 3)
        texts = [format(spread, form) for spread in spreads]
        widest = max(map(len, texts), default=0)
        cells = [
            "-" if np.isnan(mean) else f"{mean:{form}} \u00b1 {text:>{widest}}"
            for mean, text in zip(means, texts, strict=True)
        ]
        column = [
            shortened(described.columns[place]),
            *cells,
            f"{described.separations[place]:.0%}",
        ]
        if (room := room - 2 - max(map(len, column))) < 0 and len(columns) > 1:
            break
        columns.append(column)
    remarks = ["Separation is the share of a column's variance that lies between the clusters."]
    if len(columns) - 1 < len(described.columns):
        remarks.append(
            _showing(
                f"the {len(columns) - 1} most separating of {len(described.columns):,} columns"
            )
        )
    headings, *rows = zip(*columns, strict=True)
    return Grid(headings, rows, (), "Mean \u00b1 standard deviation", remarks)


def data_grids(described: "Description", shown: Ints) -> list[Grid]:
    """What only the data can tell: example rows, and the commonest values of kept columns."""
    grids, ids = [], described.ids
    if described.examples is not None and any(described.examples):
        kept = list(dict.fromkeys(n for own in described.examples for e in own for n in e.keep))
        rows = [
            (
                str(ids[place]),
                ", ".join(str(example.row) for example in own),
                *(", ".join(_cell(example.keep, name) for example in own) for name in kept),
            )
            for place in shown
            if (own := described.examples[place])
        ]
        left = range(1, 2 + len(kept))
        grids.append(Grid(["cluster", "row", *kept], rows, left, "Rows nearest the centre"))
    commonest = {name: lists for name, lists in (described.commonest or {}).items() if any(lists)}
    if commonest:
        rows = [
            (
                str(ids[place]),
                *(
                    ", ".join(f"{_text(value)} ({_rough(part)})" for value, _, part in lists[place])
                    for lists in commonest.values()
                ),
            )
            for place in shown
        ]
        remarks = [
            f"{name} has too many values to count exactly; its shares may be a little low."
            for name in described.undercounted
            if name in commonest
        ]
        left = range(1, 1 + len(commonest))
        grids.append(Grid(["cluster", *commonest], rows, left, "Commonest values", remarks))
    return grids


def basis(described: "Description") -> str:
    """Where the figures come from."""
    if described.rows_described is not None:
        return f"These figures are exact for the {counted(described.rows_described, 'row')} given."
    if described.is_exact:
        return "These figures are exact: the summary holds every distinct row."
    return "These figures come from the summary. Give the data too, for exact ones and examples."


def outlier_grid(found: "Outliers") -> Grid:
    kept = list(dict.fromkeys(name for outlier in found.rows for name in outlier.keep))
    rows = [
        (
            str(outlier.row),
            *(_cell(outlier.keep, name) for name in kept),
            str(outlier.cluster)
            + ("" if outlier.judged_by in (outlier.cluster, None) else f" ({outlier.judged_by})"),
            f"{outlier.score:.1f}" if outlier.score < 1e6 else f"{outlier.score:.2g}",
            outlier.reason,
        )
        for outlier in found.rows
    ]
    remarks = ["The score is the distance from the cluster's mean, in its standard deviations."]
    if any(outlier.judged_by not in (outlier.cluster, None) for outlier in found.rows):
        remarks.append("Noise and rows of tiny clusters are judged by the cluster in brackets.")
    left = [*range(1, 1 + len(kept)), 3 + len(kept)]
    title = f"The {len(rows):,} strangest of {counted(found.counts.rows_used, 'row')}"
    return Grid(["row", *kept, "cluster", "score", "reason"], rows, left, title, remarks)


def _showing(what: str) -> str:
    return f"\u2026 showing {what}."


def _short(value: float) -> str:
    return f"{value:#.4g}".rstrip(".") if not 1e3 <= value < 1e7 else f"{value:,.0f}"


def _rough(part: float) -> str:
    return "<1%" if part < 0.005 else f"{part:.0%}"


def _cell(values: Mapping[str, Any], name: str) -> str:
    return _text(values.get(name))


def _text(value: Any) -> str:
    return "null" if value is None else shortened(str(value))
