"""A mixture's parameters: summing them up from weighted rows, and turning them into densities."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints, Rows
from streamclust.kernels.gaussians import Gaussians
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.threads import run_split
from streamclust.kernels.vectors import CHUNK, fma, load, padded, store

_ROUNDING = 1e-11  # of a component's own variances: it keeps a flat covariance invertible
ROWS_PER_COLUMN = 4  # with fewer, a component's correlations are shrunk
NEGLIGIBLE = 1e-6  # a row that a component is less likely than this to own is left out of it
TURN_VALUES = 1 << 16  # of the covariances that are worked on at once
_BATCH = 4  # rows whose products are added up in registers


class Components(NamedTuple):
    """In the data's own units."""

    weights: Floats  # (k,)
    means: Floats  # (k, d)
    covariances: Floats  # (k, d, d), or their diagonals (k, d)

    @classmethod
    def of_rows(
        cls, rows: Rows, weights: Floats, ownership: Floats, origins: Floats, is_full: bool
    ) -> "Components":
        """Row i belongs to component j by `ownership[j, i]`. Sums are taken about `origins`."""
        count, width = origins.shape
        totals, means = np.zeros(count), origins.copy()
        squares = np.zeros((count, width if is_full else 1, width))

        def sum_range(start: int, stop: int) -> None:
            part = slice(start, stop)
            _sum_up(rows, weights, ownership[part], totals[part], means[part], squares[part])

        run_split(sum_range, count, len(rows) * (8 + squares[0].size / count))
        return cls(totals, means, squares if is_full else squares[:, 0])

    @property
    def is_full(self) -> bool:
        return self.covariances.ndim == 3

    @property
    def variances(self) -> Floats:
        """(k, d)"""
        return _diagonals(self.covariances)

    def take(self, which: Ints) -> "Components":
        return Components._make(array[which] for array in self)

    def joined(self, other: "Components") -> "Components":
        """Each component with the rows of its counterpart added."""
        weights, gaps = self.weights + other.weights, other.means - self.means
        share = other.weights / np.maximum(weights, 1e-300)
        apart = gaps[:, None] * gaps[:, :, None] if self.is_full else gaps**2
        mixed = (1 - share) * (self.covariances.T + share * apart.T) + share * other.covariances.T
        return Components(weights, self.means + share[:, None] * gaps, mixed.T)

    def mean_scores(self, gaussians: Gaussians) -> Floats:
        """Each component's mean score over the rows that these parameters sum up."""
        whiteners, gaps = gaussians.whiteners, self.means - gaussians.means
        if self.is_full:
            squared = (whiteners @ self.covariances * whiteners).sum(axis=2)
            squared += np.einsum("kij,kj->ki", whiteners, gaps) ** 2
        else:
            squared = (self.covariances + gaps**2) * whiteners**2
        scores: Floats = gaussians.log_peaks - squared.sum(axis=1) / 2
        return scores


class Family(NamedTuple):
    """The densities that a mixture may be made of."""

    covariance: str  # "full", "diagonal" or "spherical"
    scale: Floats  # (d,) in which a sphere is round; zero for a column that plays no part
    floors: Floats  # (d,) the variance of each value about what was recorded

    def n_parameters(self, n_components: int) -> int:
        width = self.width
        shapes = {"full": width * (width + 1) // 2, "diagonal": width, "spherical": min(width, 1)}
        return n_components * (1 + width + shapes[self.covariance]) - 1

    @property
    def width(self) -> int:
        """The columns that play a part."""
        return int(np.count_nonzero(self.scale))

    def densities(self, components: Components, n_rows: Floats) -> Gaussians:
        """`n_rows` (k,) are the distinct rows that each component is estimated from."""
        whiteners, log_volumes = np.empty_like(components.covariances), np.empty(len(n_rows))
        for part in in_turns(whiteners):
            roots, spreads = self._factors(components.covariances[part], n_rows[part])
            own = (self.scale > 0) / spreads
            whiteners[part] = own if roots is None else np.tril(np.linalg.inv(roots)) * own[:, None]
            log_volumes[part] = _log_volumes(roots, spreads)
        log_shares = np.log(components.weights) - np.log(components.weights.sum())
        constant = self.width * np.log(2 * np.pi) / 2
        log_peaks = log_shares - log_volumes - constant - self.rounding_losses(whiteners)
        return Gaussians(np.ascontiguousarray(components.means), whiteners, log_peaks)

    def rounding_losses(self, whiteners: Floats) -> Floats:
        """(k,) what a row's score loses as a mean over all that the row may be rounded from.

        At the recorded values alone, a component as narrow as the floors would still be likeliest.
        """
        scaled = (whiteners * np.sqrt(self.floors)).reshape(len(whiteners), -1)
        losses: Floats = np.einsum("ki,ki->k", scaled, scaled) / 2
        return losses

    def log_volumes(self, covariances: Floats) -> Floats:
        """Half the log of each determinant."""
        return _log_volumes(*self._factors(covariances))

    def _factors(
        self, covariances: Floats, n_rows: Floats | None = None
    ) -> tuple[Floats | None, Floats]:
        """The Cholesky factors of the correlations, if any, and the standard deviations."""
        used = self.scale > 0
        variances = _diagonals(covariances) + self.floors
        spreads = np.sqrt(np.where(used, variances * (1 + _ROUNDING), 1))
        if self.covariance == "spherical" and used.any():
            radii = np.sqrt(((spreads * self.scale) ** 2).sum(axis=1) / used.sum())
            spreads[:, used] = radii[:, None] / self.scale[used]
        if covariances.ndim == 2:
            return None, spreads
        correlations = covariances * (used / spreads)[:, None] * (used / spreads)[:, :, None]
        if n_rows is not None and n_rows.min() < ROWS_PER_COLUMN * self.width:
            _shrink(correlations, n_rows, self.width)
        _diagonals(correlations)[:] = 1
        return np.asarray(np.linalg.cholesky(correlations), np.float64), spreads


def in_turns(stack: Floats) -> Iterator[slice]:
    """Ranges of components, so few that the work on their covariances takes little memory."""
    step = max(1, TURN_VALUES // stack[0].size)
    return (slice(start, start + step) for start in range(0, len(stack), step))


def _diagonals(covariances: Floats) -> Floats:
    return np.einsum("kii->ki", covariances) if covariances.ndim == 3 else covariances


def _shrink(correlations: Floats, n_rows: Floats, width: int) -> None:
    """Take off the share that chance explains (Schäfer and Strimmer, 2005), as rows get scarce.

    Otherwise a component lies flat in the span of its own rows, and no other row can join it.
    """
    _diagonals(correlations)[:] = 0
    by_chance = width * (width - 1) / np.maximum(n_rows - 1, 1)
    found = np.maximum(np.einsum("kij,kij->k", correlations, correlations), by_chance + 1e-300)
    scarcity = np.clip(2 - 2 * n_rows / (ROWS_PER_COLUMN * width), 0, 1)
    correlations *= (1 - scarcity * by_chance / found)[:, None, None]


def _log_volumes(roots: Floats | None, spreads: Floats) -> Floats:
    sides = spreads if roots is None else spreads * _diagonals(roots)
    volumes: Floats = np.log(sides).sum(axis=1)
    return volumes


@kernel
def _sum_up(
    rows: Rows, weights: Floats, ownership: Floats, totals: Floats, means: Floats, squares: Floats
) -> None:
    """`means` start as the origins. `squares` is (k, d, d), or (k, 1, d) for the diagonals."""
    members, shares = np.empty(len(rows), np.int64), np.empty(len(rows))
    gaps = np.empty((_BATCH, padded(rows.shape[1])))
    for component in range(len(totals)):
        count = 0
        for row in range(len(rows)):
            members[count], shares[count] = row, ownership[component, row] * weights[row]
            count += ownership[component, row] > NEGLIGIBLE
        for index in range(count):
            totals[component] += shares[index]
        for index in range(count):
            shares[index] /= totals[component]
        _move_to_mean(rows, members[:count], shares, means[component], gaps[0])
        for start in range(0, count, _BATCH):
            batch = members[start : min(start + _BATCH, count)]
            _weigh_gaps(rows, batch, shares[start:], means[component], gaps)
            _add_products(gaps, squares[component])
        for first in range(squares.shape[1]):
            for second in range(first):
                squares[component, second, first] = squares[component, first, second]


@inline
def _move_to_mean(rows: Rows, members: Ints, shares: Floats, mean: Floats, shift: Floats) -> None:
    for column in range(len(shift)):
        shift[column] = 0.0
    for index in range(len(members)):
        for column in range(0, len(mean), CHUNK):
            gap = load(rows[members[index]], column) - load(mean, column)
            store(shift, column, fma(gap, shares[index], load(shift, column)))
    for column in range(len(mean)):
        mean[column] += shift[column]


@inline
def _weigh_gaps(rows: Rows, batch: Ints, shares: Floats, mean: Floats, gaps: Floats) -> None:
    """Each row's gap from the mean, times the root of its share. Missing rows get zeros."""
    for index in range(_BATCH):
        row = rows[batch[min(index, len(batch) - 1)]]
        factor = np.sqrt(shares[index]) if index < len(batch) else 0.0
        for column in range(0, len(mean), CHUNK):
            store(gaps[index], column, (load(row, column) - load(mean, column)) * factor)


@inline
def _add_products(gaps: Floats, squares: Floats) -> None:
    """To the lower triangle, or to the one row that holds the diagonal."""
    is_full = len(squares) > 1
    for line in range(len(squares)):
        for column in range(0, line + 1 if is_full else squares.shape[1], CHUNK):
            sums = load(squares[line], column)
            for index in range(_BATCH):
                own = load(gaps[index], column)
                sums = fma(own, gaps[index, line], sums) if is_full else fma(own, own, sums)
            store(squares[line], column, sums)
