"""Tell whether a model has counted an input.

Only a file's whole content decides that it has. A first block that no record shares decides that it
has not, so a new file is hashed as it is scanned, and not in a read of its own.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from streamclust.errors import InputError
from streamclust.io.files import Snapshot
from streamclust.io.inputs import Input
from streamclust.model.formats.format_1_hashes import hashes_of
from streamclust.model.records import Record, is_file


class Ledger:
    """An index of records.

    `copies` has the stamps of remote objects that were found counted under another name or version.
    """

    def __init__(self, records: Iterable[Record], copies: Mapping[str, str] | None = None) -> None:
        self.copies = dict(copies or {})
        self._by_name: dict[str, list[Record]] = defaultdict(list)
        self._by_start: dict[str | None, list[Record]] = defaultdict(list)
        self._by_table: dict[str | None, list[Record]] = defaultdict(list)
        self._format_1_sizes: set[int | None] = set()
        for record in records:
            self.add(record)

    def add(self, record: Record) -> None:
        if record.stamp or record.head or record.sample:
            self._by_name[record.name].append(record)
            self._by_table[record.table].append(record)
        for start in filter(None, (record.head, record.sample)):
            self._by_start[start].append(record)
        self.expect(record)

    def expect(self, record: Record) -> None:
        """Let `hashed` give what it takes to compare with this record too."""
        if record.sample:
            self._format_1_sizes.add(record.size)

    def is_unchanged(self, record: Record) -> bool:
        """Whether a file is known to be counted without being opened."""
        if record.stamp is not None and self.copies.get(record.name) == _full_stamp(record):
            return True
        return any(map(record.is_unchanged_since, self._by_name.get(record.name, ())))

    def hashed(self, item: Input, record: Record) -> Record:
        """The record, with as many hashes as it takes to tell whether the input is counted."""
        if not is_file(item):
            return record
        record = record.with_digest(item.hashed(whole=False))
        size = record.size
        is_unsized = bool(item.file.codec) or size is None
        if record.head in self._by_start or (is_unsized and self._format_1_sizes):
            record = record.with_digest(item.hashed())
        with item.reporting():
            if size is not None and size in self._format_1_sizes:
                with item.file.open_stored() as stored:
                    return replace(record, **hashes_of(stored, size)._asdict())
            if is_unsized and self._format_1_sizes and item.hashed().length in self._format_1_sizes:
                with item.file.open_stream() as (stream, _):
                    return replace(record, **hashes_of(stream, item.hashed().length)._asdict())
        return record

    def original_of(self, record: Record, shown: str) -> Record | None:
        """The record with the same rows, if any. A file that may be partly counted is refused."""
        verdicts = self._compared(record)
        for known, verdict in verdicts:
            if known.rows and verdict is False and _is_earlier_version(known, record):
                raise InputError(
                    f"{shown} has changed since it was counted, and rows cannot be taken out of a "
                    "model. If it holds only new rows, give it a new name. If it replaces the old "
                    "file, build a new model from all the files."
                )
        for known, verdict in sorted(verdicts, key=lambda pair: pair[1] is None):
            if verdict is None:
                raise InputError(
                    f"{shown} may hold the rows of {known.name}, but the model has no hash of all "
                    "of that file. Leave it out if it does, or else build a new model."
                )
            if verdict and known.deletes != record.deletes:
                raise _lost_rows(shown)
            if verdict:
                return known
        return None

    def may_have_counted(self, record: Record) -> bool:
        return any(verdict is not False for _, verdict in self._compared(record))

    def remember_copy(self, record: Record) -> None:
        if record.stamp is not None:
            self.copies[record.name] = _full_stamp(record)

    def check_table(self, table: Snapshot) -> None:
        """A table writes a file's other rows anew to change one, so they would count again."""
        counted = self._by_table.get(table.name, ())
        if any(known.rows and known.name not in table.live_files for known in counted):
            raise _lost_rows(f"The table {table.name}")

    def _compared(self, record: Record) -> list[tuple[Record, bool | None]]:
        """The records of the same name or start, each with whether it has the same rows."""
        alike = [*self._by_name.get(record.name, ())]
        for start in filter(None, (record.head, record.sample)):
            alike += self._by_start.get(start, ())
        return [(known, record.has_rows_of(known)) for known in alike]


def _is_earlier_version(known: Record, record: Record) -> bool:
    return known.name == record.name and known.shares_partition_with(record)


def _full_stamp(record: Record) -> str:
    return f"{record.size} {record.stamp} {record.deletes}"


def _lost_rows(subject: str) -> InputError:
    return InputError(
        f"{subject} has had rows deleted, updated or compacted since they were counted, and rows "
        "cannot be taken out of a model. Build a new model from the table as it is now."
    )
