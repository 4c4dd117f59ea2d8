"""How rare a row's categorical values are in a cluster, on the scale of a squared z-score.

Let r be the share of a column's commonest value over the share of the row's own. For a normal
density, 2 ln r is the squared z-score, so the two can be added. A value's rarity is that, with a
Box-Cox transform for the logarithm. Columns are taken to be independent within a cluster.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from streamclust.arrays import Floats, Ints, Rows
from streamclust.core.categories import Value, spelled
from streamclust.explain.variables import Variable
from streamclust.kernels.distances import dot
from streamclust.kernels.jit import kernel
from streamclust.messages.notation import share, shortened

# Of the transform. At 0, the logarithm, several fairly rare values that go together would outrank a
# misspelt one. From 0.5 on, any rare value would outrank an impossible number.
_POWER = 0.25
_ROUNDING = 1e-12  # a smaller share is what the sums have left of a zero


@dataclass(frozen=True)
class RareValue:
    column: str
    value: Value
    typical: Value  # the cluster's commonest value
    share: float  # of the cluster's rows that have `value`
    is_pooled: bool  # the model does not count `value` by itself, so `share` is that of all such

    def __str__(self) -> str:
        value, typical = (shortened(spelled(own), 60) for own in (self.value, self.typical))
        if self.share == 0:
            rarity = "none in the cluster"
        else:
            rarity = f"{'rare values are ' * self.is_pooled}{share(self.share)} of the cluster"
        return f"{self.column} {value}, typical {typical} ({rarity})"


class Rarity:
    """The rarity of each value in each cluster. Without categories, every total is zero."""

    def __init__(
        self, variables: Sequence[Variable], means: Floats, rows: Floats, scale: Floats
    ) -> None:
        """For clusters with these `means` (k, d) and so many `rows`. Scale 0 mutes a column."""
        self._variables = [variable for variable in variables if variable.values]
        self._shares = np.where(means > _ROUNDING, means, 0)
        self._first = means.shape[1] - sum(len(each.values) for each in self._variables)
        self._rarities = np.zeros((len(means), means.shape[1] - self._first))
        for variable in self._variables:
            counts = self._shares[:, variable.dimensions] * rows[:, None]
            # Each cluster gains one row that is like all the data, which gain half a row of each
            # value. So no share is zero, and a value that is new to all clusters is the rarest.
            overall = counts.sum(axis=0) + 0.5
            counts += overall / overall.sum()
            own = np.subtract(variable.dimensions, self._first)
            ratios = counts.max(axis=1, keepdims=True) / counts
            self._rarities[:, own] = 2 * (ratios**_POWER - 1) / _POWER
        self._rarities *= scale[self._first :] > 0

    def totals(self, points: Rows, clusters: Ints) -> Floats:
        """Each point's sum over its categorical columns."""
        sums = np.zeros(len(points))
        if self._variables:  # or else the loop would add a tenth to a scan of numbers
            _sum_rarities(points, clusters, self._rarities, self._first, sums)
        return sums

    def reasons(
        self, point: Rows, values: Sequence[Value], cluster: int
    ) -> Iterator[tuple[float, RareValue]]:
        """Each of a row's `values` that is rarer than the commonest, with its rarity."""
        shares = self._shares[cluster]
        for variable, value in zip(self._variables, values, strict=True):
            own = variable.dimensions[int(point[variable.dimensions].argmax())]
            if (rarity := float(self._rarities[cluster, own - self._first])) > 0:
                typical = variable.values[variable.commonest(shares[None])[0]]
                is_pooled = own == variable.dimensions[-1]
                reason = RareValue(variable.name, value, typical, float(shares[own]), is_pooled)
                yield rarity, reason


@kernel
def _sum_rarities(points: Rows, clusters: Ints, rarities: Floats, first: int, sums: Floats) -> None:
    for row in range(len(points)):
        sums[row] = dot(rarities[clusters[row]], points[row][first:])
