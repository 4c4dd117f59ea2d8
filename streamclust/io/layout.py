"""Which columns become which dimensions. A model stores this, to read new data the same way."""

from dataclasses import dataclass, field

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

    @property
    def categorical(self) -> list[str]:
        return self.columns[len(self.columns) - self.n_categorical :]

    @property
    def numeric(self) -> "Layout":
        """The layout without its categorical columns."""
        stop = len(self.columns) - self.n_categorical
        return Layout(self.columns[:stop], self.lengths[:stop], self.weight, self.array_width)

    @property
    def spans(self) -> list[int]:
        """The number of dimensions that each column takes."""
        return [length or 1 for length in self.lengths]

    @property
    def width(self) -> int:
        return sum(self.spans)

    @property
    def feature_names(self) -> list[str]:
        names: list[str] = []
        for column, length in zip(self.columns, self.lengths, strict=True):
            names += [column] if length is None else [f"{column}[{i}]" for i in range(length)]
        return names

    @property
    def is_table(self) -> bool:
        """False for a bare array or a lone vector column, whose dimensions share one unit."""
        return self.array_width is None and (len(self.columns) > 1 or self.lengths[0] is None)
