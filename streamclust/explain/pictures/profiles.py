"""A heat map of the clusters' means in the columns that separate them most."""

import numpy as np

from streamclust.explain.description import Description
from streamclust.explain.grids import largest
from streamclust.explain.pictures.chart import (
    COOL,
    LETTER,
    WARM,
    WIDTH,
    Axis,
    Boxes,
    Chart,
    Labels,
    blend,
)
from streamclust.messages.notation import column_of, number, shortened

_MOST_ROWS, _MOST_COLUMNS = 25, 12
_NARROWEST_CELL, _WIDEST_CELL, _CELL_HEIGHT = 70, 140, 24  # in pixels
_LONGEST_HEADING = 14  # letters that a cell makes room for
_CELL_CORNERS = np.array([-0.49, -0.47, 0.49, 0.47])  # from its middle, leaving a thin gap


def profile_chart(described: Description) -> Chart:
    shown = largest(described, _MOST_ROWS)
    shown = shown[described.weights[shown] > 0]
    columns = described.most_separating[:_MOST_COLUMNS]
    texts = [column_of(described.means[shown, column], 3) for column in columns]
    names = [described.columns[column] for column in columns]
    columns = columns[: max(1, WIDTH // _least_cell_width(names, texts))]
    cell_width = min(_WIDEST_CELL, WIDTH // len(columns))

    places, means, colours, tips = [], [], [], []
    for x, column in enumerate(columns):
        for y, cluster in enumerate(shown):
            contrast = described.contrasts[cluster, column]
            spread = number(described.spreads[cluster, column], 3)
            places.append((x, y))
            means.append(texts[x][y])
            colours.append(blend(WARM if contrast > 0 else COOL, min(1.0, abs(contrast) / 2)))
            tips.append(
                f"{names[x]} in cluster {described.ids[cluster]}: {texts[x][y]} \u00b1 {spread}"
            )
    middles = np.array(places, float).reshape(-1, 2)
    separations = Labels(
        np.column_stack([np.arange(len(columns)), np.full(len(columns), len(shown))]),
        [f"{described.separations[column]:.0%}" for column in columns],
    )
    headings = [shortened(name, (cell_width - 4) // LETTER) for name in names[: len(columns)]]
    rows = [*(f"cluster {id_}" for id_ in described.ids[shown]), "separation"]
    return Chart(
        "",
        Axis.of_names("", headings)._replace(is_on_top=True),
        Axis.of_names("", rows, downward=True),
        [
            Boxes(np.tile(middles, 2) + _CELL_CORNERS, colours, tips),
            Labels(middles, means),
            separations,
        ],
        (cell_width * len(columns), _CELL_HEIGHT * len(rows)),
        _remark(described, len(shown), len(columns)),
    )


def _least_cell_width(names: list[str], texts: list[list[str]]) -> int:
    longest_text = max((len(text) for own in texts for text in own), default=0)
    longest_name = min(max(map(len, names)), _LONGEST_HEADING)
    return max(_NARROWEST_CELL, 16 + LETTER * longest_text, 8 + LETTER * longest_name)


def _remark(described: Description, n_rows: int, n_columns: int) -> str:
    remark = (
        "Each cluster's mean: orange above the overall mean, blue below. Separation is the share "
        "of a column's variance that lies between the clusters."
    )
    if n_columns < len(described.columns):
        remark += (
            f" These are the {n_columns} most separating of {len(described.columns):,} columns."
        )
    if n_rows < len(described.ids):
        remark += f" These are the {n_rows} largest of {len(described.ids):,} clusters."
    return remark
