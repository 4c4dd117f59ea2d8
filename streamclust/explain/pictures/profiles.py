"""A heat map of the clusters' means and modes in the columns that separate them most."""

import numpy as np

from streamclust.arrays import Ints
from streamclust.core.transforms import Transform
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
from streamclust.messages.notation import column_of, shortened

_MOST_ROWS, _MOST_COLUMNS = 25, 12
_NARROWEST_CELL, _WIDEST_CELL = 70, 140  # in pixels
_LINE_HEIGHT, _PADDING = 15, 9
_LONGEST_NAME = 14  # letters of a heading or a value that a cell makes room for
_CELL_CORNERS = np.array([-0.49, -0.47, 0.49, 0.47])  # from its middle, leaving a thin gap


def profile_chart(described: Description) -> Chart:
    shown = described.largest(_MOST_ROWS)
    shown = shown[described.weights[shown] > 0]
    profiles = described.profiles(_MOST_COLUMNS)
    transforms = {variable.name: variable.transform for variable in described.variables}
    texts = [_cell_texts(profile, shown, transforms[profile.name]) for profile in profiles]
    # As many columns as fit, when each is as wide as the widest of them.
    widths = np.maximum.accumulate(list(map(_least_cell_width, profiles, texts)))
    profiles = profiles[: max(1, int((widths * np.arange(1, len(widths) + 1) <= WIDTH).sum()))]
    cell_width = min(_WIDEST_CELL, WIDTH // len(profiles))
    n_lines = max(len(cell) for own in texts[: len(profiles)] for cell in own)
    cell_height = _PADDING + n_lines * _LINE_HEIGHT

    middles, colours, positions, lines = [], [], [], []
    for x, profile in enumerate(profiles):
        for y, (cluster, cell) in enumerate(zip(shown, texts[x], strict=True)):
            contrast = profile.contrasts[cluster]
            middles.append((x, y))
            colours.append(blend(WARM if contrast > 0 else COOL, min(1.0, abs(contrast) / 2)))
            for index, line in enumerate(cell):
                positions.append(
                    (x, y + (index - (len(cell) - 1) / 2) * _LINE_HEIGHT / cell_height)
                )
                lines.append(line)
        positions.append((x, len(shown)))
        lines.append(f"{profile.separation:.0%}")
    headings = [shortened(profile.name, (cell_width - 4) // LETTER) for profile in profiles]
    rows = [*(_caption(described, cluster) for cluster in shown), "separation"]
    return Chart(
        "",
        Axis.of_names("", headings)._replace(is_on_top=True),
        Axis.of_names("", rows, downward=True),
        [
            Boxes(np.tile(middles, 2) + _CELL_CORNERS, colours),
            Labels(np.array(positions), lines),
        ],
        (cell_width * len(profiles), cell_height * len(rows)),
    )


def _caption(described: Description, cluster: int) -> str:
    id_, name = described.ids[cluster], described.names[cluster]
    return f"{id_}: {shortened(name)}" if name else f"cluster {id_}"


def _cell_texts(profile: Profile, shown: Ints, transform: Transform | None) -> list[list[str]]:
    """The lines of each cluster's cell: its mean, or its commonest value and that value's share."""
    if not profile.modes:
        means = profile.means[shown]
        pairs = zip(means, column_of(means, 3), strict=True)
        return [[(transform.text(mean) if transform else None) or text] for mean, text in pairs]
    return [
        [shortened(profile.modes[cluster], _LONGEST_NAME), f"{profile.means[cluster]:.0%}"]
        for cluster in shown
    ]


def _least_cell_width(profile: Profile, cells: list[list[str]]) -> int:
    longest_text = max(len(line) for cell in cells for line in cell)
    longest_name = min(len(profile.name), _LONGEST_NAME)
    return max(_NARROWEST_CELL, 16 + LETTER * longest_text, 8 + LETTER * longest_name)
