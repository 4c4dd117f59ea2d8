"""What the files of one source must agree on: a decimal mark, and each column's currency."""

import contextlib
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from streamclust.errors import InputError
from streamclust.messages.message import Message
from streamclust.messages.wording import quote

CURRENCY = "currency"

# So many files are searched for a decimal mark. To open them all would slow a source of many.
SAMPLED_FILES = 8


class Notation(NamedTuple):
    delimiter: str
    decimal: str  # empty if the file does not show it


def currency_found(column: str, symbol: str, file: str) -> Message:
    """For `Source.warn`, which refuses a second currency in a column."""
    return Message("{symbol} in {file}", kind=CURRENCY, column=column, symbol=symbol, file=file)


class Conventions:
    """Shared by the inputs of a source, so that each reads the same alone or on a worker."""

    def __init__(self, csv_files: Sequence[Any] = ()) -> None:
        step = max(1.0, (len(csv_files) - 1) / (SAMPLED_FILES - 1))
        indices = range(min(len(csv_files), SAMPLED_FILES))
        self.samples_every_file = len(csv_files) <= SAMPLED_FILES
        self._unread = [csv_files[round(index * step)] for index in indices]
        self._notations: set[Notation] = set()
        self._currencies: dict[str, Message] = {}
        self._lock = threading.Lock()

    def notations(self) -> set[Notation]:
        """Those of the sampled files that show a decimal mark."""
        with self._lock:
            while self._unread:
                with contextlib.suppress(InputError):  # the scan reports it, in the file's turn
                    if (found := self._unread.pop().notation()).decimal:
                        self._notations.add(found)
        return self._notations

    def check_currency(self, found: Message) -> None:
        column = found.fields["column"]
        first = self._currencies.setdefault(column, found)
        if first.fields["symbol"] != found.fields["symbol"]:
            raise InputError(
                Message(
                    "Column {column} mixes currencies: {first}, and {second}. Convert them to one, "
                    "or leave it out with {--exclude}.",
                    column=quote(column),
                    first=first,
                    second=found,
                )
            )

    def __getstate__(self) -> dict[str, Any]:
        """A worker gets what the sample showed, and not its files."""
        return {"samples_every_file": self.samples_every_file, "_notations": self.notations()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(Conventions()) | state)
