"""Which columns become which dimensions. A model stores this, to read new data the same way."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest

from streamclust.core.transforms import Feature, Transform
from streamclust.messages.message import Message

MAX_WIDTH = 65_536  # dimensions in a row, and so the length of a vector
MAX_COLUMNS = 20_000  # in a table


@dataclass(frozen=True)
class Layout:
    columns: list[str]
    lengths: list[int | None]  # of each column's vectors; None for single numbers
    weight: str | None = None
    array_width: int | None = None  # of the bare array that the columns were chosen from
    notes: list[Message] = field(default_factory=list, compare=False)
    warnings: list[Message] = field(default_factory=list, compare=False)
    n_categorical: int = 0  # that many of the last columns hold categories
    transforms: tuple[Transform, ...] = ()  # by column; `lengths` counts their dimensions
    where: str | None = None  # the condition that a row must meet
    zones: dict[str, str] = field(default_factory=dict)  # of its times, which an export must know

    @property
    def categorical(self) -> list[str]:
        return self.columns[len(self.columns) - self.n_categorical :]

    @property
    def numeric(self) -> "Layout":
        """The layout without its categorical columns."""
        stop = len(self.columns) - self.n_categorical
        return replace(
            self, columns=self.columns[:stop], lengths=self.lengths[:stop], n_categorical=0
        )

    @property
    def spans(self) -> list[int]:
        """The number of dimensions that each column takes."""
        return [length or 1 for length in self.lengths]

    @property
    def width(self) -> int:
        return sum(self.spans)

    @property
    def feature_names(self) -> list[str]:
        """One for each dimension."""
        if not self.transforms:
            return [
                name
                for column, length in zip(self.columns, self.lengths, strict=True)
                for name in _names(column, length)
            ]
        names = []
        for name, _, transform in self.features:
            if transform and transform.period:
                names += [f"{transform.column}[{transform.kind} {axis}]" for axis in ("cos", "sin")]
            else:
                names.append(name)
        return names

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        """As users know them: one for each number, transform, or column of categories."""
        features: list[Feature] = []
        for column, length in zip(self.columns, self.lengths, strict=True):
            own: list[Transform | None] = [*self.transforms_of(column)]
            names = [f"{column}[{each.kind}]" if each and len(own) > 1 else column for each in own]
            for name, transform in zip_longest(names or _names(column, length), own):
                features.append(
                    Feature(name, features[-1].dimensions.stop if features else 0, transform)
                )
        return tuple(features)

    @property
    def own_names(self) -> list[str]:
        """Those of the `features`."""
        return (
            [feature.name for feature in self.features] if self.transforms else self.feature_names
        )

    def transforms_of(self, column: str) -> list[Transform]:
        return [transform for transform in self.transforms if transform.column == column]

    @property
    def is_table(self) -> bool:
        """False for a bare array or a lone vector column, whose dimensions share one unit."""
        return self.array_width is None and bool(
            len(self.columns) > 1 or self.lengths[0] is None or self.transforms
        )


def _names(column: str, length: int | None) -> list[str]:
    return [column] if length is None else [f"{column}[{index}]" for index in range(length)]
