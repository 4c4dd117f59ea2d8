"""A chart as plain data: two axes, and marks at positions on them."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.messages.notation import column_of

WIDTH, PHONE_WIDTH, LETTER = 840, 280, 7  # in pixels: of a large chart, and about of a letter
MOST_TICKS = 7
INK, FAINT, NOISE, ACCENT = "#22262b", "#e3e5e8", "#a9adb3", "#2f6fb5"
WARM, COOL = "#e8743b", "#4a90d9"
# The first eight stay apart, and apart from the grey of noise, in each kind of colour blindness.
PALETTE = (
    *("#0072b2", "#e69f00", "#882255", "#44cc77", "#9988ff", "#445500", "#dd7744", "#ff99ff"),
    *("#2244aa", "#aa6666", "#99bbee", "#228811", "#771177", "#ddbb55", "#cc3388", "#006655"),
)
_MOST_COLOURED_APART = 5000  # clusters; further ones take the colours in turn


class Axis(NamedTuple):
    label: str
    start: float  # at the left, or at the bottom
    stop: float
    ticks: Sequence[tuple[float, str]] = ()
    is_ruled: bool = False  # a faint line runs from each tick
    is_on_top: bool = False  # for an x axis whose ticks are headings

    @classmethod
    def over(
        cls, label: str, low: float, high: float, margin: float = 0.04, most: int = MOST_TICKS
    ) -> Self:
        """An axis that covers the values, with ticks at round numbers."""
        is_one_value = high - low <= 1e-12 * abs(high)
        pad = (abs(high) / 10 or 1.0) if is_one_value else margin * (high - low)
        start, stop = low - pad, high + pad
        unit = 10.0 ** math.floor(math.log10((stop - start) / 3))
        step = next(unit * f for f in (1, 2, 5, 10) if (stop - start) / (unit * f) <= most)
        positions = [step * i for i in range(math.ceil(start / step), math.floor(stop / step) + 1)]
        if step >= 1e7 and low * high <= 0:
            texts = list(map(_in_millions, positions))
        else:  # without the rounding noise of the multiples
            texts = column_of([float(f"{position:.14g}") for position in positions], 1)
        return cls(label, start, stop, list(zip(positions, texts, strict=True)), is_ruled=True)

    @classmethod
    def of_names(cls, label: str, names: Sequence[str], downward: bool = False) -> Self:
        """The names at 0, 1, 2 and so on."""
        ends = (len(names) - 0.5, -0.5) if downward else (-0.5, len(names) - 0.5)
        return cls(label, *ends, list(enumerate(names)))


class Dots(NamedTuple):
    positions: Floats  # (n, 2)
    radii: Floats  # in pixels
    colours: Sequence[str]
    tips: Sequence[str] = ()  # what a pointer's hovering shows
    opacity: float = 1.0


class Boxes(NamedTuple):
    corners: Floats  # (n, 4) left, bottom, right, top
    colours: Sequence[str]


class Lines(NamedTuple):
    paths: Sequence[Floats]  # (n, 2) each
    colours: Sequence[str]
    width: float = 1.4  # in pixels


class Labels(NamedTuple):
    positions: Floats  # (n, 2) of their middles
    texts: Sequence[str]
    colours: Sequence[str] = ()  # with them, each text is a cluster's id, in a ring of its colour
    names: Sequence[Sequence[str]] = ()  # the lines of each, which follow its id


Mark = Dots | Boxes | Lines | Labels


class Chart(NamedTuple):
    title: str
    x: Axis
    y: Axis
    marks: Sequence[Mark]
    size: tuple[int, int]  # of the area between the axes, in pixels
    remark: str = ""


class Legend(NamedTuple):
    """How each cluster is shown, by its position. Noise comes last, so the label -1 finds it."""

    ids: list[str]
    names: list[str]  # empty where a cluster has none
    colours: list[str]

    def title(self, cluster: int) -> str:
        return self.names[cluster] or f"Segment {self.ids[cluster]}"

    def caption(self, cluster: int) -> str:
        """With its id, for places that have no key."""
        name = self.names[cluster]
        return f"{self.ids[cluster]}: {name}" if name else self.title(cluster)


def _in_millions(value: float) -> str:
    """Or in billions or trillions, such as "2.5B"."""
    for power, letter in ((6, "M"), (9, "B"), (12, "T")):
        if 1 <= abs(value) / 10**power < 1000:
            return f"{value / 10**power:g}{letter}"
    return f"{value:g}"


def colours_of(ids: Ints, positions: Floats) -> list[str]:
    """A colour for each cluster, with that of noise last. With many, neighbours' colours differ."""
    count = len(PALETTE)
    if len(ids) <= count and len(set(ids % count)) == len(ids):
        return [*(PALETTE[id_ % count] for id_ in ids), NOISE]  # they last as the ids do
    chosen = np.arange(len(ids)) % count
    # Each cluster takes the colour whose nearest use so far is farthest away.
    positions = positions[:_MOST_COLOURED_APART]
    gaps = np.full((count, len(positions)), np.inf)
    for cluster, position in enumerate(positions):
        colour = chosen[cluster] = gaps[:, cluster].argmax()
        gaps[colour] = np.minimum(gaps[colour], np.hypot(*(positions - position).T))
    return [*(PALETTE[colour] for colour in chosen), NOISE]


def blend(colour: str, strength: float) -> str:
    """Between white at 0 and the colour at 1."""
    channels = (255 + strength * (value - 255) for value in bytes.fromhex(colour[1:]))
    return "#" + bytes(map(round, channels)).hex()
