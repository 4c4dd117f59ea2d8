"""Tell whether a model has counted an input.

Only a file's whole content decides that it has. A first block that no record shares decides that it
has not, so a new file is hashed as it is scanned, and not in a read of its own.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from streamclust.errors import InputError
from streamclust.feedback import listener
from streamclust.io.files import FileInput, is_file
from streamclust.io.inputs import Input
from streamclust.io.layout import Layout
from streamclust.messages.message import Message
from streamclust.model.formats.format_1_hashes import hashes_of
from streamclust.model.growth import Prefixes
from streamclust.model.records import Record, record_of
from streamclust.model.snapshots import lost_rows
from streamclust.passes.executors.base import Executor


class Sorting(NamedTuple):
    new: dict[Input, Record]
    skipped: list[Input]
    fault: InputError | None = None  # of the first input after those


class Ledger:
    """An index of records.

    `copies` has the stamps of remote objects that were found counted under another name or version.
    """

    def __init__(
        self,
        records: Iterable[Record],
        copies: Mapping[str, str] | None = None,
        unfinished: Record | None = None,
    ) -> None:
        """Files are hashed so that they can be compared with an `unfinished` one too."""
        self.copies = dict(copies or {})
        self.records = tuple(records)  # those that it began with, which may gain hashes
        self._by_alias: dict[object, list[Record]] = defaultdict(list)
        self._by_start: dict[str | None, list[Record]] = defaultdict(list)
        self._format_1_sizes = {unfinished.size} if unfinished and unfinished.sample else set()
        for record in self.records:
            self.add(record)

    def add(self, record: Record) -> None:
        if record.stamp or record.head or record.sample:
            for alias in record.aliases:
                self._by_alias[alias].append(record)
        for start in filter(None, (record.head, record.sample)):
            self._by_start[start].append(record)
        if record.sample:
            self._format_1_sizes.add(record.size)

    def sort_out(self, executor: Executor, layout: Layout) -> Sorting:
        """Decide for each of the source's inputs, before any is scanned."""
        inputs = executor.source.inputs
        records = {item: replace(record_of(item, layout), ingested=True) for item in inputs}
        unchanged = {item for item, record in records.items() if self._is_unchanged(record)}
        files = [item for item in filter(is_file, inputs) if item not in unchanged]
        faults: dict[Input, InputError] = {}
        if files:
            self._rehash()
        prefixes, begins_with = Prefixes(self.records), dict[Input, frozenset[str]]()

        def hash_all(files: list[FileInput], whole: bool) -> None:
            starts = frozenset(self._by_start)
            work = partial(_hashes, whole, starts, frozenset(self._format_1_sizes), prefixes)
            for item, found in zip(files, executor.map_files("Hashing", work, files), strict=True):
                if isinstance(found, InputError):
                    faults[item] = found
                else:
                    hashes, begins_with[item] = found
                    records[item] = replace(records[item], **hashes)

        hash_all(files, whole=False)
        heads = Counter(records[item].head for item in files if item not in faults)
        hash_all([f for f in files if heads[records[f].head] > 1 and not records[f].content], True)

        sorting = Sorting({}, [])
        for item, record in records.items():
            try:
                if item in faults:
                    raise faults[item]
                if item in unchanged or self._is_copy(item, record):
                    sorting.skipped.append(item)
                else:
                    self._check_growth(record, begins_with.get(item, ()), item.name)
                    sorting.new[item] = record
                    self.add(replace(record, rows=1))  # as it will be, for the files after it
            except InputError as error:
                return sorting._replace(fault=error)
        return sorting

    def may_have_counted(self, record: Record) -> bool:
        return any(verdict is not False for _, verdict in self._compared(record))

    def _rehash(self) -> None:
        """Format 1 hashed a packed file as it was stored, which matches no other packing."""
        listener().advance("Hashing")
        earlier, self.records = self.records, tuple(map(Record.rehashed, self.records))
        for old, new in zip(earlier, self.records, strict=True):
            if new is not old:
                for alias in old.aliases:
                    self._by_alias[alias].remove(old)
                self._by_start[old.sample].remove(old)
                self.add(new)

    def _check_growth(self, record: Record, begins_with: Collection[str], shown: str) -> None:
        for known in self.records if begins_with else ():
            if known.content in begins_with and known.shares_partition_with(record):
                raise InputError(
                    f"{shown} has changed since it was counted as {known.name}: it has grown, so "
                    "its first rows would count twice. Put only the new rows in a file, or build "
                    "a new model from all the files."
                )

    def _is_unchanged(self, record: Record) -> bool:
        """Whether a file is known to be counted without being opened."""
        if record.stamp is not None and self.copies.get(record.name) == _full_stamp(record):
            return True
        return any(map(record.is_unchanged_since, self._named_like(record)))

    def _is_copy(self, item: Input, record: Record) -> bool:
        if (known := self._original_of(record, item.name)) is None:
            return False
        if known.name != record.name and known.rows:
            text = "Skipped {name}: it is a copy of {original}."
            listener().note(Message(text, kind="copy", name=item.name, original=known.name))
        if record.stamp is not None and is_file(item) and item.file.is_remote:
            self.copies[record.name] = _full_stamp(record)
        return True

    def _original_of(self, record: Record, shown: str) -> Record | None:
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
                raise lost_rows(shown)
            if verdict:
                return known
        return None

    def _named_like(self, record: Record) -> list[Record]:
        return [known for alias in record.aliases for known in self._by_alias.get(alias, ())]

    def _compared(self, record: Record) -> list[tuple[Record, bool | None]]:
        """The records of the same name or start, each with whether it has the same rows."""
        alike = self._named_like(record)
        for start in filter(None, (record.head, record.sample)):
            alike += self._by_start.get(start, ())
        return [(known, record.has_rows_of(known)) for known in alike]


def _hashes(
    whole: bool,
    starts: frozenset[str | None],
    format_1_sizes: frozenset[int | None],
    prefixes: Prefixes,
    item: FileInput,
) -> tuple[dict[str, Any], frozenset[str]] | InputError:
    """As many as it takes to compare a file with records that have these starts and sizes, and
    the `prefixes` that it has."""
    try:
        record = Record(item.name).with_digest(item.hashed(whole))
        is_unsized = bool(item.file.codec) or item.size is None
        if record.head in starts or (is_unsized and format_1_sizes):
            record = record.with_digest(item.hashed())
        found = {"head": record.head, "content": record.content}
        with item.reporting():
            if item.size is not None and item.size in format_1_sizes:
                with item.file.open_stored() as stored:
                    found |= hashes_of(stored, item.size)._asdict()
            elif is_unsized and format_1_sizes and item.hashed().length in format_1_sizes:
                with item.file.open_stream() as (stream, _):
                    found |= hashes_of(stream, item.hashed().length)._asdict()
        return found, prefixes.of(item, record.head, record.content)
    except InputError as error:  # it is raised once the files before it are counted
        return error


def _is_earlier_version(known: Record, record: Record) -> bool:
    return known.name == record.name and known.shares_partition_with(record)


def _full_stamp(record: Record) -> str:
    return f"{record.size} {record.stamp} {record.deletes}"
