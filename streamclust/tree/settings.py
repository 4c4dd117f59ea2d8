"""The parameters of a CF-tree, and the values that follow from them."""

import math
from dataclasses import dataclass

from streamclust.tree.rule import AUTOMATIC, DIAMETER, RADIUS


@dataclass(frozen=True)
class TreeSettings:
    width: int
    max_entries: int
    min_entries: int = 1  # a rebuild leaves at least this many, so that k clusters can be formed
    branching_factor: int = 128
    threshold: float | None = None
    criterion: str = "radius"
    scaling: str = "none"  # or "zscore", "minmax"
    column_weights: tuple[float, ...] | None = None  # a factor for each column, after scaling
    circles: tuple[int, ...] = ()  # cosines and sines, which are neither scaled nor screened
    half_life: float | None = None  # in rows

    @property
    def rule(self) -> int:
        if self.threshold is None:
            return AUTOMATIC
        return DIAMETER if self.criterion == "diameter" else RADIUS

    @property
    def tolerance(self) -> float:
        """How many times the mean entry's squared error a group may add, under the automatic rule.

        It is more in many dimensions, where dividing the group would remove little of that.
        """
        return min(8.0, max(2.0, math.log2(self.width)))

    @property
    def threshold_margin(self) -> float:
        """The share of the threshold that is used: less, if the scale can still move."""
        return 1 - 1e-9 if self.scaling == "none" else 0.9

    @property
    def entries_with_room(self) -> int:
        """What a rebuild leaves if more rows are to come. Wide entries cost much for little."""
        share = 0.8 if self.width < 100 else 0.7 if self.width < 500 else 0.6
        return max(self.min_entries, int(share * self.max_entries))
