"""What the files of one source must agree on: a decimal mark, and each column's currency."""

import contextlib
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from streamclust.errors import InputError
from streamclust.messages.wording import quote

# So many files are searched for a decimal mark. To open them all would slow a source of many.
SAMPLED_FILES = 8


class Notation(NamedTuple):
    delimiter: str
    decimal: str  # empty if the file does not show it


class Currency(NamedTuple):
    column: str
    symbol: str


class Conventions:
    """Shared by the inputs of a source, so that each reads the same alone or on a worker."""

    def __init__(self, csv_files: Sequence[Any] = ()) -> None:
        step = max(1.0, (len(csv_files) - 1) / (SAMPLED_FILES - 1))
        places = range(min(len(csv_files), SAMPLED_FILES))
        self.samples_every_file = len(csv_files) <= SAMPLED_FILES
        self._unread = [csv_files[round(place * step)] for place in places]
        self._notations: set[Notation] = set()
        self._currencies: dict[str, tuple[str, str]] = {}
        self._lock = threading.Lock()

    def notations(self) -> set[Notation]:
        """Those of the sampled files that show a decimal mark."""
        with self._lock:
            while self._unread:
                with contextlib.suppress(InputError):  # the scan reports it, in the file's turn
                    if (found := self._unread.pop().notation()).decimal:
                        self._notations.add(found)
        return self._notations

    def check_currency(self, found: Currency, place: str) -> None:
        symbol, first_place = self._currencies.setdefault(found.column, (found.symbol, place))
        if symbol != found.symbol:
            raise InputError(
                f"Column {quote(found.column)} mixes currencies: {symbol} in {first_place}, and "
                f"{found.symbol} in {place}. Convert them to one, or leave it out with --exclude."
            )

    def __getstate__(self) -> dict[str, Any]:
        """A worker gets what the sample showed, and not its files."""
        return {"samples_every_file": self.samples_every_file, "_notations": self.notations()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(Conventions()) | state)
