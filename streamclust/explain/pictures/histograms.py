"""A small histogram of one cluster, as bars, under the outline of that of all rows."""

from xml.etree.ElementTree import Element

import numpy as np

from streamclust.arrays import Floats
from streamclust.explain.markup import element
from streamclust.explain.pictures.svg import ticks
from streamclust.explain.pictures.units import Units

_WIDTH, _HEIGHT = 240, 56
_ROOM = 25  # letters along the axis


def histogram(
    units: Units, edges: Floats, own: Floats, everyone: Floats, colour: str
) -> list[Element]:
    """The picture and its axis. Both outlines enclose the same area."""
    across = (np.diff(edges) / (edges[-1] - edges[0])).cumsum() * _WIDTH
    own, everyone = own / np.diff(edges), everyone / np.diff(edges)  # bins may differ in width
    tallest = max(own.max(), everyone.max())

    def steps(shares: Floats) -> str:
        tops = _HEIGHT - np.ceil((_HEIGHT - 1) * shares / tallest - 0.05)
        ends = np.flatnonzero(np.diff(tops, append=-1))  # a level run is one step
        path = "".join(f"V{tops[at]:.0f}H{across[at]:.0f}" for at in ends)
        return f"M0 {_HEIGHT}{path}V{_HEIGHT}"

    picture = element(
        "svg",
        element("path", d=steps(own), fill=colour, fill_opacity=0.62),
        element("path", d=steps(everyone), class_="all line"),
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        preserveAspectRatio="none",
        aria_hidden="true",  # the words around it say the same
    )
    axis = units.axis("", edges[0], edges[-1], margin=0, most=4)
    inner = [tick for tick in axis.ticks if edges[0] < tick[0] < edges[-1]]  # those do not jut out
    shown = inner if len(inner) > 1 else axis.ticks
    every = 1 + sum(len(text) for _, text in shown) // _ROOM
    return [picture, ticks(axis._replace(ticks=shown[::every]))]
