"""Draw charts as a matplotlib figure."""

import math
import textwrap
from collections.abc import Sequence

from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from streamclust.explain.pictures.chart import FAINT, INK, Boxes, Chart, Dots, Lines, Mark
from streamclust.messages.wording import printable

_PIXELS_PER_INCH, _POINTS_PER_PIXEL = 96, 0.75
_LABEL_LINE = 85  # letters that fit along the shorter side of the map
_MARGINS = (90, 70)  # around each chart, in pixels


def figure(charts: Sequence[Chart]) -> Figure:
    n_across = min(2, len(charts))
    n_down = math.ceil(len(charts) / n_across)
    width, height = (size + margin for size, margin in zip(charts[0].size, _MARGINS, strict=True))
    inches = (n_across * width / _PIXELS_PER_INCH, n_down * height / _PIXELS_PER_INCH)
    made = pyplot.figure(figsize=inches, layout="constrained")
    for number, chart in enumerate(charts, 1):
        _draw(chart, made.add_subplot(n_down, n_across, number))
    return made


def _draw(chart: Chart, axes: Axes) -> None:
    # Without parse_math, a name with two dollar signs would be read as a formula.
    axes.set_title(chart.title, loc="left", fontsize=10, parse_math=False)
    for axis, own in ((axes.xaxis, chart.x), (axes.yaxis, chart.y)):
        positions = [position for position, _ in own.ticks]
        texts = [printable(text) for _, text in own.ticks]
        axis.set_ticks(positions, texts, parse_math=False)
        label = textwrap.fill(printable(own.label), _LABEL_LINE)
        axis.set_label_text(label, parse_math=False, fontsize=9)
        if own.is_ruled:
            axis.grid(color=FAINT)
    if chart.x.is_on_top:
        axes.xaxis.tick_top()
    axes.tick_params(length=0, labelsize=9)
    axes.spines[:].set_visible(False)
    axes.set_axisbelow(True)
    for depth, mark in enumerate(chart.marks, 2):
        _draw_mark(mark, axes, depth)
    axes.set(xlim=(chart.x.start, chart.x.stop), ylim=(chart.y.start, chart.y.stop))


def _draw_mark(mark: Mark, axes: Axes, depth: int) -> None:
    if isinstance(mark, Dots):
        x, y = mark.positions.T
        areas = (2 * _POINTS_PER_PIXEL * mark.radii) ** 2
        axes.scatter(x, y, areas, mark.colours, alpha=mark.opacity, linewidths=0, zorder=depth)
    elif isinstance(mark, Boxes):
        outlines = list(mark.corners[:, [[0, 1], [2, 1], [2, 3], [0, 3]]])
        axes.add_collection(
            PolyCollection(outlines, facecolors=mark.colours, antialiased=False, zorder=depth)
        )
    elif isinstance(mark, Lines):
        widths = _POINTS_PER_PIXEL * mark.width
        axes.add_collection(
            LineCollection(mark.paths, colors=mark.colours, linewidths=widths, zorder=depth)
        )
    else:
        for index, (x, y) in enumerate(mark.positions):
            text = printable(mark.texts[index])
            if mark.names and mark.names[index]:
                text += ": " + "\n".join(map(printable, mark.names[index]))
            ring = None
            if mark.colours:
                ring = {"boxstyle": "round", "fc": "white", "ec": mark.colours[index], "lw": 1.8}
            axes.text(
                x,
                y,
                text,
                parse_math=False,
                color=INK,
                size=9,
                bbox=ring,
                ha="center",
                va="center",
                zorder=depth,
            )
