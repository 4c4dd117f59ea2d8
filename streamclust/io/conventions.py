"""What the files of one source must agree on: a decimal mark, and each column's currency.

Readers report both to `Source.warn` as messages, so that a dask worker's reach the client too.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from streamclust.errors import InputError
from streamclust.messages.message import Message

KINDS = CURRENCY, SHOWN_MARK, ASSUMED_MARK = "currency", "shown-mark", "assumed-mark"
NAME_THE_MARK = "Name the decimal mark with {--decimal:.} or {--decimal:,}"
_MIXED_MARKS = "{first}, but {second}. " + NAME_THE_MARK
_MIXED_CURRENCIES = (
    "Column {column!r} mixes currencies: {first}, and {second}. Convert them to one, or build the "
    "model without it, with {--exclude}."
)
# So many files are compared with each other. To open them all would slow a source of many.
SAMPLED_FILES = 8


class Convention(NamedTuple):
    """What a model stores of the text that it has read."""

    kind: str  # CURRENCY or SHOWN_MARK
    subject: str  # the column, or the delimiter of the files that showed the mark
    value: str


def currency_found(column: str, symbol: str, file: str) -> Message:
    return Message("{value} in {file}", kind=CURRENCY, column=column, value=symbol, file=file)


def mark_found(mark: str, delimiter: str, file: str, is_assumed: bool) -> Message:
    kind, verb = (ASSUMED_MARK, "is read with") if is_assumed else (SHOWN_MARK, "has")
    text = f"{file} {verb} a decimal {'comma' if mark == ',' else 'point'}"
    return Message("{text}", kind=kind, column=None, value=mark, delimiter=delimiter, text=text)


class Conventions:
    """Shared by the inputs of a source, so that each reads the same alone or on a worker."""

    def __init__(self, csv_files: Sequence[Any] = ()) -> None:
        last, count = len(csv_files) - 1, min(len(csv_files), SAMPLED_FILES)
        self.sample = [csv_files[index * last // max(1, count - 1)] for index in range(count)]
        self._seen: dict[str | None, dict[tuple[str, str], Message]] = {}  # by column
        self.found = frozenset[Convention]()  # in a model that is followed, or since
        self._followed = self.found

    def follow(self, stored: frozenset[Convention], origin: str = "the model") -> None:
        """Hold later rows to a model's currencies, and let its decimal marks count as shown."""
        self._followed |= stored
        self.found |= stored
        for kind, column, symbol in sorted(stored):
            if kind == CURRENCY:
                self.check(currency_found(column, symbol, origin))

    def followed_marks(self, delimiter: str) -> set[str]:
        return {own.value for own in self._followed if own[:2] == (SHOWN_MARK, delimiter)}

    def check(self, found: Message) -> None:
        """Refuse a second value, unless each file shows its own decimal mark."""
        column, value = found.fields["column"], found.fields["value"]
        seen = self._seen.setdefault(column, {})
        for (kind, other_value), other in seen.items():
            if other_value != value and not kind == found.kind == SHOWN_MARK:
                template = _MIXED_CURRENCIES if kind == CURRENCY else _MIXED_MARKS
                raise InputError(Message(template, column=column, first=other, second=found))
        seen.setdefault((found.kind, value), found)
        own = Convention(found.kind, found.fields.get("delimiter", column), value)
        if found.kind != ASSUMED_MARK and own not in self.found:
            self.found |= {own}

    def __getstate__(self) -> dict[str, Any]:
        sample = [item.portable() for item in self.sample]
        return {**vars(Conventions()), "sample": sample, "_followed": self._followed}
