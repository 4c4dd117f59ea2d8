"""Tables whose true groups are known, with the flaws of real tables, in several orders."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.spatial.distance import cdist, pdist
from scipy.stats import chi

FLAWS = CLEAN, WEIGHTS, ROUNDED, BACKGROUND, WILD = (
    "clean",
    "weights",
    "rounded",
    "background",
    "wild values",
)
NO_GROUP = -1
BACKGROUND_SHARE, CODE_SHARE, N_TYPOS, NO_DATA = 0.05, 0.03, 3, -999
N_VALUES = 6  # of a categorical column, unless so few cannot tell the groups apart


class Shape(NamedTuple):
    """Groups that some methods can find, with little to spare."""

    # The nearest two centres are `gap + growth * columns ** 0.25` standard deviations apart,
    # since the distances between rows vary by that power of the number of columns.
    gap: float
    growth: float
    is_stretched: bool = False
    has_tails: bool = True
    categorical_share: float = 0  # of the columns


FAINT = Shape(3.5, 0.35)
TOUCHING = Shape(4.5, 0.6)
STRETCHED = Shape(4, 0.6, is_stretched=True)
NEAR = Shape(3.2, 2)  # for methods that compare rows with rows, which is harder in many columns
APART = Shape(4, 2.8)
BOUNDED = Shape(4, 3, has_tails=False)  # for linkages that a single far row can mislead
MIXED = Shape(4, 0.6, categorical_share=0.5)
CATEGORIES = Shape(0, 0, categorical_share=1)


class Input(NamedTuple):
    n_rows: int
    n_columns: int
    k: int
    flaw: str

    def __str__(self):
        return f"{self.n_rows:,} x {self.n_columns}, k={self.k}, {self.flaw}"


class Labelled(NamedTuple):
    """The rows are in random order."""

    table: pa.Table  # with a column "weight" if that is its flaw
    values: np.ndarray  # for a peer: z-scores, and then the codes of categories
    n_numbers: int
    groups: np.ndarray
    sound_rows: np.ndarray  # those without a wild value, repeated by their weights, and shuffled
    orders: dict[str, np.ndarray]


@lru_cache(maxsize=2)
def labelled(input, shape, seed):
    n_rows, n_columns, k, flaw = input
    rng = np.random.default_rng([seed, n_rows, n_columns])
    n_numbers = n_columns - int(shape.categorical_share * n_columns)
    shares = np.geomspace(1, 4, k)
    groups = rng.choice(k, n_rows, p=rng.permutation(shares / shares.sum()))
    ages = rng.random(n_rows)  # how far its group had drifted when a row was made
    times = ages + rng.random(k)[groups]  # so groups also come and go
    numbers = _numbers(rng, groups, ages, n_numbers, shape)
    codes = _codes(rng, groups, n_columns - n_numbers, shape.categorical_share)

    weights = np.ones(n_rows, int)
    if flaw == WEIGHTS:
        weights += rng.lognormal(rng.uniform(-0.5, 1, k)[groups]).astype(int)
    if flaw == ROUNDED:
        numbers = np.rint(numbers)
    if flaw == BACKGROUND:
        _scatter(rng, numbers, codes, groups)
    units = 10 ** rng.uniform(-1, 0.5, n_numbers)
    numbers = (numbers * units + 20).astype(np.float32)
    words = [pa.array([f"v{i}" for i in range(own.max() + 1)]).take(own) for own in codes.T]
    if flaw == WILD:
        weights[_spoil(rng, numbers, words)] = 0

    columns = {f"x{place}": own for place, own in enumerate([*numbers.T, *words])}
    mean = weights @ numbers / weights.sum()
    spread = np.sqrt(weights @ (numbers - mean) ** 2 / weights.sum())
    return Labelled(
        table=pa.table(columns | ({"weight": weights} if flaw == WEIGHTS else {})),
        values=np.hstack([(numbers - mean) / spread, codes], dtype=np.float32),
        n_numbers=n_numbers,
        groups=groups,
        sound_rows=rng.permutation(np.repeat(np.arange(n_rows), weights)),
        orders={
            "shuffled": np.arange(n_rows),
            "sorted": np.argsort(groups, kind="stable"),
            "drifting": np.argsort(times),
        },
    )


def _numbers(rng, groups, ages, width, shape):
    """Normal groups, each of which drifts in a direction of its own, by a third of the gap."""
    rows, k = rng.standard_normal((len(groups), width)), groups.max() + 1
    if not width:
        return rows
    if not shape.has_tails:
        radii = np.linalg.norm(rows, axis=1)
        far = radii > chi.ppf(0.9, width)
        rows[far] *= (rng.choice(radii[~far], far.sum()) / radii[far])[:, None]
    gap = shape.gap + shape.growth * width**0.25
    for group, center in enumerate(gap * _centers(rng, k, width)):
        own = rows[members := groups == group] * (1 + rng.uniform(-0.2, 0.2) / width**0.5)
        if shape.is_stretched:
            own *= rng.permutation(np.geomspace(0.4, 1.5, width))
            own = own @ np.linalg.qr(rng.normal(size=(width, width)))[0] if width <= 16 else own
        direction = rng.normal(size=width)
        drift = np.outer(ages[members] - 0.5, direction * gap / 3 / np.linalg.norm(direction))
        rows[members] = center + own + drift
    return rows


def _centers(rng, k, width):
    """The nearest two are 1 apart. Each is the best of a few draws, so that many are that near."""
    centers = rng.uniform(-1, 1, (1, width))
    while len(centers) < k:
        drawn = rng.uniform(-1, 1, (10, width))
        centers = np.vstack([centers, drawn[cdist(drawn, centers).min(axis=1).argmax()]])
    return centers / pdist(centers).min()


def _codes(rng, groups, width, share):
    """A value is its group's mode or else random: the more columns, the more often random."""
    k = groups.max() + 1
    n_values = N_VALUES if width >= 8 else max(k, N_VALUES)
    modes = rng.permuted(np.tile(np.arange(k) % n_values, (width, 1)), axis=1).T
    is_mode = rng.random((len(groups), width)) < min(0.95, 1.9 * share**0.5 / max(width, 1) ** 0.4)
    return np.where(is_mode, modes[groups], rng.integers(n_values, size=is_mode.shape))


def _scatter(rng, numbers, codes, groups):
    """Turn some rows into a background that is uniform over the others' range."""
    rows = np.flatnonzero(rng.random(len(groups)) < BACKGROUND_SHARE)
    numbers[rows] = rng.uniform(*np.quantile(numbers, [0.001, 0.999], axis=0), numbers[rows].shape)
    codes[rows] = rng.integers(codes.max(initial=0) + 1, size=codes[rows].shape)
    groups[rows] = NO_GROUP


def _spoil(rng, numbers, words):
    """Put a no-data code into the first column, and typos into the last. Return their rows."""
    rows = rng.choice(len(numbers), N_TYPOS + int(CODE_SHARE * len(numbers)), replace=False)
    typos, coded = np.split(rows, [N_TYPOS])
    if numbers.size:
        numbers[coded, 0] = NO_DATA
        numbers[typos, -1] *= np.geomspace(1e3, 1e7, N_TYPOS)
    else:
        first, last = (words[place].to_numpy(zero_copy_only=False) for place in (0, -1))
        first[coded] = "unknown"
        last[typos] = [f"typo {row}" for row in typos]
        words[0], words[-1] = pa.array(first), pa.array(last)
    return rows
