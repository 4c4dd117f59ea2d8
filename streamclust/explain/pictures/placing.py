"""Where labels go, so that none covers another."""

from collections.abc import Sequence

import numpy as np

from streamclust.arrays import Flags, Floats

_DISTANCES, _DIRECTIONS = np.geomspace(8, 420, 22), 24  # the places tried around an anchor
_ALONG = np.linspace(0, 1, 16)[:, None]  # where a line is looked at
# How many pixels further a box moves rather than hide a dot of its own, a dot of another's, among
# which it would mislead, or an anchor or a line.
_OWN_DOT, _OTHER_DOT, _CROSSING = 0.4, 2.5, 300


def placed(anchors: Floats, sizes: Floats, room: tuple[int, int], dots: Sequence[Floats]) -> Floats:
    """The middles of boxes of `sizes` (n, 2), each at a free place near its anchor.

    Earlier boxes choose first, and all stay within `room`. One that finds no place gets NaN. Given
    the `dots` of each, a box also keeps clear of those, the anchors and the lines that lead there.
    """
    turns = np.exp(2j * np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS)
    steps = np.append(0, np.outer(_DISTANCES, turns))
    offsets = np.column_stack([steps.imag, steps.real])
    middles, taken = np.full(anchors.shape, np.nan), anchors
    for index, (anchor, size) in enumerate(zip(anchors, sizes, strict=True)):
        tried = (anchor + offsets).clip(size / 2, room - size / 2)
        tried = tried[~_overlaps(tried[:, None], size, middles, sizes).any(axis=1)]
        if not len(tried):
            continue
        costs = np.hypot(*(tried - anchor).T)
        lines = anchor + _ALONG * (tried[:, None] - anchor)
        for owner, own in enumerate(dots):
            hidden = _overlaps(tried[:, None], size, own, 0).sum(axis=1)
            costs += hidden * (_OWN_DOT if owner == index else _OTHER_DOT)
        if dots:
            costs += _CROSSING * _overlaps(tried[:, None], size, taken, 0).any(axis=1)
            costs += _CROSSING * _overlaps(lines[:, :, None], 0, middles, sizes).any(axis=(1, 2))
        middles[index] = tried[costs.argmin()]
        taken = np.concatenate([taken, lines[costs.argmin()]])
    return middles


def uncovered(middles: Floats, sizes: Floats) -> Flags:
    """Which boxes can stay where they are, if earlier ones go first."""
    stays = np.zeros(len(middles), bool)
    for index, (middle, size) in enumerate(zip(middles, sizes, strict=True)):
        stays[index] = not _overlaps(middle, size, middles[stays], sizes[stays]).any()
    return stays


def _overlaps(middle: Floats, size: Floats | int, middles: Floats, sizes: Floats | int) -> Flags:
    return np.asarray((np.abs(middle - middles) < (size + sizes) / 2).all(axis=-1))
