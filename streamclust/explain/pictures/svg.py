"""Draw a chart for a page: its shapes as inline SVG, and its words as HTML around and over them.

So the shapes shrink with the page, while the words keep their size on a phone.
"""

from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from streamclust.arrays import Floats
from streamclust.explain.markup import element, key
from streamclust.explain.pictures.chart import (
    FAINT,
    LETTER,
    PHONE_WIDTH,
    Axis,
    Boxes,
    Chart,
    Dots,
    Labels,
    Lines,
)
from streamclust.explain.pictures.placing import uncovered

# Like dots share a path, which keeps the file small. They do so within each of a few layers, so
# that no colour lies wholly on top of another.
_LAYERS = 6
_PHONE_KEY = (23, 18)  # the room that a label's key takes there, in pixels


def draw(chart: Chart) -> Element:
    width, height = chart.size
    x, y = chart.x, chart.y
    rules = [f"M{width * _along(x, at):.0f} 0V{height}" for at, _ in x.ticks if x.is_ruled]
    rules += [f"M0 {height * (1 - _along(y, at)):.0f}H{width}" for at, _ in y.ticks if y.is_ruled]
    shapes = [element("path", d="".join(rules), stroke=FAINT, class_="line")] if rules else []
    picture = element(
        "svg",
        *shapes,
        *_shapes(chart),
        viewBox=f"0 0 {width} {height}",
        role="img",
        aria_label=chart.title or chart.remark,
    )
    labels = [
        made for mark in chart.marks if isinstance(mark, Labels) for made in _labels(chart, mark)
    ]
    heights = (element("span", text, style=f"top:{1 - _along(y, at):.1%}") for at, text in y.ticks)
    return element(
        "div",
        *([element("b", chart.title)] if chart.title else []),
        element("p", y.label and f"\u2191 {y.label}"),
        element("div", *heights, class_="y"),
        element("div", picture, *labels, class_="plot"),
        ticks(x),
        element("p", x.label and f"{x.label} \u2192", class_="across"),
        *(_legend(mark) for mark in chart.marks if isinstance(mark, Labels) and any(mark.names)),
        class_="chart",
    )


def small_map(chart: Chart, background: Chart | None) -> Element:
    """Only shapes. The first one on a page brings the `background`, and the others refer to it."""
    below = element("use", href="#everyone")
    if background is not None:
        below = element("g", *_shapes(background), id="everyone")
    box = "0 0 {} {}".format(*chart.size)
    return element("svg", below, *_shapes(chart), viewBox=box, aria_hidden="true")


def ticks(axis: Axis) -> Element:
    """Those of a horizontal axis. Where they would run into each other, they stand upright."""
    places = [_along(axis, at) for at, _ in axis.ticks]
    lengths = LETTER * np.array([len(text) for _, text in axis.ticks])
    is_crowded = (PHONE_WIDTH * np.abs(np.diff(places)) < (lengths[1:] + lengths[:-1]) / 2).any()
    texts = (
        element("span", text, style=f"left:{place:.1%}")
        for place, (_, text) in zip(places, axis.ticks, strict=True)
    )
    return element("div", *texts, class_="x crowded" if is_crowded else "x")


def _shapes(chart: Chart) -> list[Element]:
    return [_group(chart, mark) for mark in chart.marks if not isinstance(mark, Labels)]


def _group(chart: Chart, mark: Dots | Boxes | Lines) -> Element:
    paths: dict[tuple[int, str, float, str], list[str]] = defaultdict(list)
    if isinstance(mark, Dots):  # each is a stroke of no length, with round ends
        widths = np.where(mark.radii < 2, (4 * mark.radii).round() / 2, (2 * mark.radii).round())
        for index, (x, y) in enumerate(_pixels(chart, mark.positions).round().astype(int).tolist()):
            layer, tip = _LAYERS * index // len(widths), mark.tips[index] if mark.tips else ""
            paths[layer, mark.colours[index], widths[index], tip].append(f"M{x} {y}h0")
        shapes = (
            _path(parts, tip, stroke=colour, stroke_width=f"{width:g}")
            for (_, colour, width, tip), parts in paths.items()
        )
        return element("g", *shapes, stroke_linecap="round", stroke_opacity=mark.opacity)
    if isinstance(mark, Boxes):
        corners = _pixels(chart, mark.corners.reshape(-1, 2, 2)).round(1).tolist()
        for index, ((left, low), (right, high)) in enumerate(corners):
            outline = f"M{left:g} {low:g}H{right:g}V{high:g}H{left:g}Z"
            paths[0, mark.colours[index], 0, ""].append(outline)
        shapes = (_path(parts, "", fill=colour) for (_, colour, *_), parts in paths.items())
        return element("g", *shapes)
    for path, colour in zip(mark.paths, mark.colours, strict=True):
        points = " ".join(f"{value:g}" for value in _pixels(chart, path).round(1).flat)
        paths[0, colour, 0, ""].append(f"M{points}")
    shapes = (_path(parts, "", stroke=colour) for (_, colour, *_), parts in paths.items())
    return element("g", *shapes, fill="none", stroke_width=mark.width, class_="line")


def _labels(chart: Chart, mark: Labels) -> Iterator[Element]:
    """A phone shows only the keys, and only those that have room."""
    pixels = _pixels(chart, mark.positions)
    stays = uncovered(pixels * PHONE_WIDTH / chart.size[0], np.tile(_PHONE_KEY, (len(pixels), 1)))
    for index, (x, y) in enumerate(pixels / chart.size):
        lines = [element("i", line) for line in mark.names[index]] if mark.names else []
        yield element(
            "span",
            key(mark.texts[index], mark.colours[index]),
            *([element("span", *lines, class_="wide")] if lines else []),
            class_="label" if stays[index] else "label wide",
            style=f"left:{x:.1%};top:{y:.1%}",
        )


def _legend(mark: Labels) -> Element:
    """The names that a phone has no room for in the chart."""
    lines = zip(mark.texts, mark.colours, mark.names, strict=True)
    keys = (
        element("span", key(text, colour), " ".join(["", *name])) for text, colour, name in lines
    )
    return element("p", *keys, class_="legend")


def _path(parts: list[str], tip: str, **attributes: object) -> Element:
    return element(
        "path", *([element("title", tip)] if tip else []), d="".join(parts), **attributes
    )


def _along(axis: Axis, position: float) -> float:
    return (position - axis.start) / (axis.stop - axis.start)


def _pixels(chart: Chart, positions: Floats) -> Floats:
    corner = np.array([chart.x.start, chart.y.stop])
    spans = np.array([chart.x.stop, chart.y.start]) - corner
    pixels: Floats = (positions - corner) / spans * chart.size
    return pixels
