"""Where labels go, so that none covers another."""

import numpy as np

from streamclust.arrays import Flags, Floats

_DISTANCES, _DIRECTIONS = np.geomspace(8, 420, 22), 24  # the places tried around an anchor


def placed(anchors: Floats, sizes: Floats, room: tuple[int, int], dots: Floats) -> Floats:
    """The middles of boxes of `sizes` (n, 2), each at a free place near its anchor.

    A box moves a pixel further to hide one less of the `dots`. Earlier boxes choose first, and all
    stay within `room`. One that finds no place gets NaN.
    """
    turns = np.exp(2j * np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS)
    steps = np.append(0, np.outer(_DISTANCES, turns))
    offsets = np.column_stack([steps.imag, steps.real])
    middles = np.full(anchors.shape, np.nan)
    for index, (anchor, size) in enumerate(zip(anchors, sizes, strict=True)):
        tried = (anchor + offsets).clip(size / 2, room - size / 2)
        tried = tried[~_overlaps(tried[:, None], size, middles, sizes).any(axis=1)]
        if len(tried):
            hidden = _overlaps(tried[:, None], size, dots, np.zeros(2)).sum(axis=1)
            middles[index] = tried[(np.hypot(*(tried - anchor).T) + hidden).argmin()]
    return middles


def uncovered(middles: Floats, sizes: Floats) -> Flags:
    """Which boxes can stay where they are, if earlier ones go first."""
    stays = np.zeros(len(middles), bool)
    for index, (middle, size) in enumerate(zip(middles, sizes, strict=True)):
        stays[index] = not _overlaps(middle, size, middles[stays], sizes[stays]).any()
    return stays


def _overlaps(middle: Floats, size: Floats, middles: Floats, sizes: Floats) -> Flags:
    return np.asarray((np.abs(middle - middles) < (size + sizes) / 2).all(axis=-1))
