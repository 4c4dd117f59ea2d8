"""A small chart for each of four scores, over the k that were tried."""

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.explain.pictures.chart import ACCENT, WARM, Axis, Chart, Dots, Lines
from streamclust.explain.score_table import SCORE_NAMES
from streamclust.messages.notation import number
from streamclust.selection.choice import Choice

_SIZE = (350, 170)
_WIDE_RANGE = 20  # times the smallest k; a wider range gets a logarithmic axis
_ADVICE = {
    "bic": "lower is better",
    "silhouette": "higher is better",
    "calinski_harabasz": "higher is better",
    "davies_bouldin": "lower is better",
    "r_squared": "look for the bend",
}


def score_charts(choice: Choice) -> list[Chart]:
    counts = np.array([scores.k for scores in choice.scores])
    x, positions = _axis_of(counts)
    deciding = "silhouette" if choice.scores[0].bic is None else "bic"
    charts = []
    for name in (deciding, "calinski_harabasz", "davies_bouldin", "r_squared"):
        values = np.array([getattr(scores, name) for scores in choice.scores], float)
        if not (known := np.isfinite(values)).any():
            continue
        path = np.column_stack([positions, values])[known]
        is_picked = counts[known] == choice.picked
        dots = Dots(
            path,
            np.where(is_picked, 5.5, 2.2),
            [WARM if picked else ACCENT for picked in is_picked],
            [f"k = {k}: {number(v)}" for k, v in zip(counts[known], values[known], strict=True)],
        )
        y = Axis.over("", path[:, 1].min(), path[:, 1].max(), margin=0.08)
        title = f"{SCORE_NAMES[name]} ({_ADVICE[name]})"
        charts.append(Chart(title, x, y, [Lines([path], [ACCENT]), dots], _SIZE))
    return charts


def _axis_of(counts: Ints) -> tuple[Axis, Floats]:
    """The axis of k, and each count's position on it."""
    is_wide = counts.max() > _WIDE_RANGE * counts.min()
    positions = np.log(counts) if is_wide else counts.astype(float)
    axis = Axis.over("k", positions.min(), positions.max())
    if is_wide:
        rounds = (first * 10**power for power in range(6) for first in (1, 3))
        ticks = [(np.log(k), f"{k:,}") for k in rounds if axis.start <= np.log(k) <= axis.stop]
    else:
        ticks = [
            (position, f"{position:.0f}")
            for position, _ in axis.ticks
            if float(position).is_integer()
        ]
    return axis._replace(ticks=ticks), positions
