"""A heat map of the clusters' means and modes in the columns that separate them most."""

import numpy as np

from streamclust.arrays import Ints
from streamclust.explain.description import Description, Profile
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
_NARROWEST_CELL, _WIDEST_CELL = 70, 140  # in pixels
_LINE_HEIGHT, _PADDING = 15, 9
_LONGEST_NAME = 14  # letters of a heading or a value that a cell makes room for
_CELL_CORNERS = np.array([-0.49, -0.47, 0.49, 0.47])  # from its middle, leaving a thin gap


def profile_chart(described: Description) -> Chart:
    shown = described.largest(_MOST_ROWS)
    shown = shown[described.weights[shown] > 0]
    profiles = described.profiles(_MOST_COLUMNS)
    texts = [_cell_texts(profile, shown) for profile in profiles]
    # As many columns as fit, when each is as wide as the widest of them.
    widths = np.maximum.accumulate(list(map(_least_cell_width, profiles, texts)))
    profiles = profiles[: max(1, int((widths * np.arange(1, len(widths) + 1) <= WIDTH).sum()))]
    cell_width = min(_WIDEST_CELL, WIDTH // len(profiles))
    n_lines = max(len(cell) for own in texts[: len(profiles)] for cell in own)
    cell_height = _PADDING + n_lines * _LINE_HEIGHT

    middles, colours, tips, positions, lines = [], [], [], [], []
    for x, profile in enumerate(profiles):
        for y, (cluster, cell) in enumerate(zip(shown, texts[x], strict=True)):
            contrast = profile.contrasts[cluster]
            middles.append((x, y))
            colours.append(blend(WARM if contrast > 0 else COOL, min(1.0, abs(contrast) / 2)))
            if profile.modes:
                tip = f"{profile.modes[cluster]}, in {cell[1]} of the rows"
            else:
                tip = f"{cell[0]} \u00b1 {number(profile.spreads[cluster], 3)}"
            tips.append(f"{profile.name} in cluster {described.ids[cluster]}: {tip}")
            for index, line in enumerate(cell):
                positions.append(
                    (x, y + (index - (len(cell) - 1) / 2) * _LINE_HEIGHT / cell_height)
                )
                lines.append(line)
        positions.append((x, len(shown)))
        lines.append(f"{profile.separation:.0%}")
    headings = [shortened(profile.name, (cell_width - 4) // LETTER) for profile in profiles]
    rows = [*(f"cluster {id_}" for id_ in described.ids[shown]), "separation"]
    return Chart(
        "",
        Axis.of_names("", headings)._replace(is_on_top=True),
        Axis.of_names("", rows, downward=True),
        [
            Boxes(np.tile(middles, 2) + _CELL_CORNERS, colours, tips),
            Labels(np.array(positions), lines),
        ],
        (cell_width * len(profiles), cell_height * len(rows)),
        _remark(described, len(shown), profiles),
    )


def _cell_texts(profile: Profile, shown: Ints) -> list[list[str]]:
    """The lines of each cluster's cell: its mean, or its commonest value and that value's share."""
    if not profile.modes:
        return [[text] for text in column_of(profile.means[shown], 3)]
    return [
        [shortened(profile.modes[cluster], _LONGEST_NAME), f"{profile.means[cluster]:.0%}"]
        for cluster in shown
    ]


def _least_cell_width(profile: Profile, cells: list[list[str]]) -> int:
    longest_text = max(len(line) for cell in cells for line in cell)
    longest_name = min(len(profile.name), _LONGEST_NAME)
    return max(_NARROWEST_CELL, 16 + LETTER * longest_text, 8 + LETTER * longest_name)


def _remark(described: Description, n_rows: int, profiles: list[Profile]) -> str:
    remarks = []
    if not all(profile.modes for profile in profiles):
        remarks.append("Each cluster's mean: orange above the overall mean, blue below.")
    if any(profile.modes for profile in profiles):
        remarks.append(
            "A categorical column shows the cluster's commonest value and its share: orange if "
            "that is above its share of all rows, blue if below."
        )
    remarks.append("Separation is the share of a column's variance that lies between the clusters.")
    if len(profiles) < (width := len(described.variables)):
        remarks.append(f"These are the {len(profiles)} most separating of {width:,} columns.")
    if n_rows < len(described.ids):
        remarks.append(f"These are the {n_rows} largest of {len(described.ids):,} clusters.")
    return " ".join(remarks)
