"""The values for which there is no room, counted so that common ones can displace rare ones.

A value without a dimension waits under a negative code until its block is inserted. If it is then
commoner than a known value, it takes that one's dimension, and none of the block's rows is lost to
"other". Its earlier rows are, but they count towards its claim. A Misra-Gries summary bounds the
number of values for which that is remembered.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from streamclust.arrays import Block, Floats, Ints, Rows, read_only
from streamclust.core.categories import Categories, Legend, Value

Key = tuple[int, Value]  # a column's position, and a value

_LONGEST_WAITING = 1000  # letters. A block of longer texts would not fit in the memory planned.
# An exchange loses the rows of both values to "other". If earlier rows counted in full, values that
# are about equally common would displace each other again and again.
_CLAIM_OF_EARLIER_ROWS = 0.5


@dataclass
class Overflow:
    waiting: dict[int, dict[Value, int]] = field(default_factory=dict)  # each column's codes
    missed: dict[Key, float] = field(default_factory=dict)  # the weight that went to "other"

    def copy(self) -> "Overflow":
        return Overflow({at: dict(own) for at, own in self.waiting.items()}, dict(self.missed))

    def indexed(self, categories: Categories, rows: Rows, legend: Legend) -> Rows:
        """As `Categories.indexed`, but with a negative code for each unknown value."""

        def code_of(column: int, value: Value) -> int:
            if isinstance(value, str) and len(value) > _LONGEST_WAITING:
                return len(categories.numbers) + column
            codes = self.waiting.setdefault(column, {})
            return codes.setdefault(value, ~len(codes))

        return categories.indexed(rows, legend, code_of)

    def settle(
        self, categories: Categories, held: Floats, block: Block
    ) -> tuple[Categories, Ints, Rows]:
        """Decide on the waiting values. `held` is the weight that each dimension has so far.

        Returns what `exchange` does, and the block's rows with a dimension for every value.
        """
        rows, held, arriving = np.array(block.rows), held.copy(), {}
        cells = rows[:, len(categories.numbers) :].T
        for column, own in enumerate(cells):
            values = list(self.waiting.get(column, ()))
            codes = own.astype(np.intp)
            weights = np.bincount(codes + len(values), block.weights, len(values) + len(held))
            held += weights[len(values) :]
            # The codes depend on the cut into chunks, so values are taken in the order of the rows.
            for code in dict.fromkeys(codes[codes < 0].tolist()):
                arriving[column, values[~code]] = float(weights[code + len(values)])
        categories, vacated = self.exchange(categories, held, arriving)
        for column, own in enumerate(cells):
            dimensions = np.arange(categories.width)
            dimensions[vacated] = len(categories.numbers) + column
            late = [
                categories.dimension_of(column, value) for value in self.waiting.get(column, ())
            ]
            own[:] = np.concatenate([dimensions, late[::-1]])[own.astype(np.intp)]
        self.waiting = {}
        return categories, vacated, read_only(rows)

    def exchange(
        self, categories: Categories, held: Floats, arriving: Mapping[Key, float]
    ) -> tuple[Categories, Ints]:
        """The categories with the commonest values, and the dimensions that have changed hands.

        `arriving` has the weights of unknown values whose rows can still be given a dimension.
        """
        known, missed = list(categories.known), self.missed
        weights = dict(zip(known, held[categories.n_columns :].tolist(), strict=True))
        claims = {key: weight + missed.get(key, 0) for key, weight in weights.items()}
        weakest = min(claims.values())
        for key, weight in arriving.items():
            if (claim := weight + _CLAIM_OF_EARLIER_ROWS * missed.get(key, 0)) > weakest:
                claims[key] = claim
        chosen = _strongest(categories, claims)
        vacated = [at for at, key in enumerate(known) if key not in chosen]
        for at, key in zip(vacated, (key for key in chosen if key not in weights), strict=True):
            known[at] = key
        self.add(item for item in (*weights.items(), *arriving.items()) if item[0] not in chosen)
        self._forget_the_rarest(chosen, categories.most_values)
        exchanged = replace(categories, known=tuple(known)) if vacated else categories
        return exchanged, categories.n_columns + np.array(vacated, np.int64)

    def add(self, weights: Iterable[tuple[Key, float]]) -> None:
        for key, weight in weights:
            self.missed[key] = self.missed.get(key, 0) + weight

    def fade(self, factor: float) -> None:
        self.missed = {key: weight * factor for key, weight in self.missed.items()}

    def _forget_the_rarest(self, known: Mapping[Key, None], most: int) -> None:
        """All unknown values of a column lose as much as leaves `most` of them."""
        by_column: dict[int, list[float]] = {}
        for key, weight in self.missed.items():
            if key not in known:
                by_column.setdefault(key[0], []).append(weight)
        cuts = {at: sorted(own)[-most - 1] for at, own in by_column.items() if len(own) > most}
        lowered = (
            (key, weight if key in known else weight - cuts.get(key[0], 0))
            for key, weight in self.missed.items()
        )
        self.missed = {key: weight for key, weight in lowered if weight > 0}


def _strongest(categories: Categories, claims: Mapping[Key, float]) -> dict[Key, None]:
    """As many as there is room for, and at least one of each column. The earlier wins a tie."""
    ranked = sorted(claims, key=claims.__getitem__, reverse=True)
    firsts = {key[0]: key for key in reversed(ranked)}
    empty = replace(categories, known=(), room=max(categories.room, categories.width))
    return dict.fromkeys(empty.admitting([*firsts.values(), *ranked]).known)
