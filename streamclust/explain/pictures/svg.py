"""Draw a chart as inline SVG."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from streamclust.arrays import Floats
from streamclust.explain.markup import element
from streamclust.explain.pictures.chart import FAINT, INK, LETTER, Boxes, Chart, Dots, Lines, Mark

_LINE = 20  # about the height of a line, in pixels


def draw(chart: Chart) -> Element:
    width, height = chart.size
    x, y = chart.x, chart.y
    left = _LINE * bool(y.label) + 12 + LETTER * max((len(text) for _, text in y.ticks), default=0)
    top = 8 + _LINE * (bool(chart.title) + x.is_on_top)
    bottom = 6 + _LINE * (bool(x.label) + (not x.is_on_top))
    whole = (left + width + 28, top + height + bottom)
    picture = element(
        "svg",
        viewBox=f"{-left} {-top} {whole[0]} {whole[1]}",
        width=whole[0],
        role="img",
        aria_label=chart.title or chart.remark,
        font_size=12,
        text_anchor="middle",
        fill=INK,
    )
    for position, text in x.ticks:
        at = _pixels(chart, np.array([position, y.start]))[0]
        picture.append(_text(text, at, -12 if x.is_on_top else height + 13))
        if x.is_ruled:
            picture.append(element("path", d=f"M{at},0V{height}", stroke=FAINT))
    for position, text in y.ticks:
        at = _pixels(chart, np.array([x.start, position]))[1]
        picture.append(_text(text, -7, at, text_anchor="end"))
        if y.is_ruled:
            picture.append(element("path", d=f"M0,{at}H{width}", stroke=FAINT))
    picture.append(_text(chart.title, 0, -16, text_anchor="start", font_weight=600))
    picture.append(_text(x.label, width / 2, height + 34))
    picture.append(_text(y.label, -height / 2, 10 - left, transform="rotate(-90)"))
    picture.extend(_marks(chart, mark) for mark in chart.marks)
    return picture


def _marks(chart: Chart, mark: Mark) -> Element:
    if isinstance(mark, Dots):
        dots = zip(_pixels(chart, mark.positions), mark.radii.round(1), mark.colours, strict=True)
        shapes = [element("circle", cx=x, cy=y, r=r, fill=colour) for (x, y), r, colour in dots]
        return element("g", *_with_tips(shapes, mark.tips), fill_opacity=mark.opacity)
    if isinstance(mark, Boxes):
        boxes = zip(_pixels(chart, mark.corners.reshape(-1, 2, 2)), mark.colours, strict=True)
        shapes = [
            element("path", d=f"M{left},{low}H{right}V{high}H{left}Z", fill=colour)
            for ((left, low), (right, high)), colour in boxes
        ]
        return element("g", *_with_tips(shapes, mark.tips), shape_rendering="crispEdges")
    if isinstance(mark, Lines):
        shapes = [
            element("polyline", points=" ".join(map(str, _pixels(chart, path).flat)), stroke=colour)
            for path, colour in zip(mark.paths, mark.colours, strict=True)
        ]
        return element("g", *shapes, fill="none", stroke_width=1.4)
    labels = zip(mark.texts, _pixels(chart, mark.positions), strict=True)
    halo = {"stroke": "white", "stroke_width": 3, "paint_order": "stroke", "font_weight": 700}
    return element(
        "g",
        *(_text(text, x, y) for text, (x, y) in labels),
        font_size=mark.size,
        pointer_events="none",  # so that the tips of the shapes below still show
        **(halo if mark.has_halo else {}),
    )


def _pixels(chart: Chart, positions: Floats) -> Floats:
    corner = np.array([chart.x.start, chart.y.stop])
    spans = np.array([chart.x.stop, chart.y.start]) - corner
    pixels: Floats = ((positions - corner) / spans * chart.size).round(1)
    return pixels


def _text(text: str, x: float, y: float, **attributes: object) -> Element:
    return element("text", text, x=x, y=y, dominant_baseline="central", **attributes)


def _with_tips(shapes: list[Element], tips: Sequence[str]) -> Iterator[Element]:
    for index, shape in enumerate(shapes):
        if tips:
            shape.append(element("title", tips[index]))
        yield shape
