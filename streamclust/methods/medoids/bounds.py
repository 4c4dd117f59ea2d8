"""Upper bounds on the cost of a medoid that is only chosen after its rows have gone by.

For any lengths a > 0, Hoelder's inequality bounds the weighted sum of the distances d:

    sum w d  <=  (sum w a) ^ (1 - 1/p)  *  (sum w a^(1-p) d^p) ^ (1/p).

It is tight where d is in proportion to a, so a is about the distance to the cluster's median. The
last sum follows from moments where p is 2, and else from histograms. Cost: d for each row.
"""

import numpy as np

from streamclust.arrays import Floats, Ints, Rows, read_only
from streamclust.core.space import Space
from streamclust.kernels.jit import kernel
from streamclust.methods.medoids.histograms import Binning, Histograms


class Bounds:
    """Upper bounds on what each cluster's rows would cost with another medoid."""

    def __init__(
        self, space: Space, medoids: Floats, medians: Floats, binning: Binning | None
    ) -> None:
        """`binning` is around the medians, and is needed unless p is 2."""
        self.space = space
        # Lengths are counted in units of the medoid's distance from the median, so that their
        # powers stay in range. A medoid that is the median needs no bound, and gets NaN.
        offsets = space.distances_to(read_only(medoids), medians, np.arange(len(medians)))
        self.units = np.where(offsets > 0, offsets, np.nan)
        self.lengths = np.zeros(len(medians))  # the sums of w a
        self.moments: _Moments | Histograms = (
            _Moments(space, medians) if binning is None else Histograms(binning)
        )

    @np.errstate(all="ignore")  # an overflow gives an infinite or NaN bound, which moves nothing
    def add(self, rows: Rows, weights: Floats, labels: Ints, to_median: Floats) -> None:
        if self.space.metric != "cosine":  # that distance is a square already
            lengths = np.sqrt(np.square(to_median / self.units[labels]) + 0.25)
            np.add.at(self.lengths, labels, weights * lengths)
            weights = weights / lengths ** (self.space.p - 1)
        if isinstance(self.moments, Histograms):
            # A weight that underflows would drop its row from the bound.
            self.moments.add(rows, labels, np.maximum(weights, 1e-290))
        else:
            self.moments.add(rows, labels, weights, to_median)

    @np.errstate(all="ignore")
    def merge(self, other: "Bounds") -> None:
        self.lengths += other.lengths
        self.moments.merge(other.moments)  # type: ignore[arg-type]  # both are of one kind

    @np.errstate(all="ignore")
    def of(self, medoids: Floats) -> Floats:
        p, units = self.space.p, self.units
        if isinstance(self.moments, Histograms):
            sums = self.moments.power_sums(medoids, self.space.scale / units[:, None], p).sum(1)
        elif self.space.metric == "cosine":
            return self.moments.squared_sums(medoids) / 2
        else:
            sums = self.moments.squared_sums(medoids) / units / units
        bounds: Floats = units * self.lengths ** (1 - 1 / p) * sums ** (1 / p)
        return np.where(sums > 0, bounds, np.inf)


class _Moments:
    """Weighted sums of 1, x and |x|^2 about each median, which give the sum of |x - c|^2 for any c.

    For haversine, x is on the flat map that keeps distances and bearings from the median. No two
    points are nearer on that map than on the globe.
    """

    def __init__(self, space: Space, medians: Floats) -> None:
        self.space, self.medians = space, medians
        self.origins = np.zeros_like(medians) if space.metric == "haversine" else medians
        self.weights, self.squares = np.zeros((2, len(medians)))
        self.gaps = np.zeros_like(medians)

    def add(self, rows: Rows, labels: Ints, weights: Floats, to_median: Floats) -> None:
        np.add.at(self.weights, labels, weights)
        np.add.at(self.squares, labels, weights * self._squared(to_median))
        _add_gaps(self._mapped(rows, labels, to_median), labels, weights, self.origins, self.gaps)

    def merge(self, other: "_Moments") -> None:
        self.weights += other.weights
        self.squares += other.squares
        self.gaps += other.gaps

    def squared_sums(self, centers: Floats) -> Floats:
        own, scale = np.arange(len(centers)), self.space.scale
        to_median = self.space.distances_to(read_only(centers), self.medians, own)
        shifts = (self._mapped(centers, own, to_median) - self.origins) * scale
        sums: Floats = self.squares + self.weights * self._squared(to_median)
        products: Floats = (shifts * (self.gaps * scale)).sum(axis=1)
        return sums * (1 + 1e-12) - 2 * products  # the margin covers the difference's rounding

    def _squared(self, distances: Floats) -> Floats:
        return 2 * distances if self.space.metric == "cosine" else np.square(distances)

    def _mapped(self, rows: Rows, labels: Ints, to_median: Floats) -> Rows:
        if self.space.metric != "haversine":
            return rows
        ups = self.medians[labels]
        flat = rows - ups
        flat -= ups * np.einsum("ij,ij->i", flat, ups)[:, None]
        lengths = np.sqrt(np.einsum("ij,ij->i", flat, flat))
        return read_only(flat * (to_median / (lengths + 1e-300))[:, None])


@kernel
def _add_gaps(rows: Rows, labels: Ints, weights: Floats, origins: Floats, sums: Floats) -> None:
    for row in range(len(rows)):
        row_sums, origin = sums[labels[row]], origins[labels[row]]
        for column in range(rows.shape[1]):
            row_sums[column] += weights[row] * (rows[row, column] - origin[column])
