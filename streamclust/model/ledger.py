"""Tell whether a model has counted an input."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from streamclust.errors import InputError
from streamclust.feedback import listener
from streamclust.io.files import is_file
from streamclust.io.inputs import Input
from streamclust.io.layout import Layout
from streamclust.messages.message import Message
from streamclust.model.formats.format_1_hashes import rehashed
from streamclust.model.hashing import Hashes, hash_files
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

    def __init__(self, records: Iterable[Record], copies: Mapping[str, str] | None = None) -> None:
        self.copies = dict(copies or {})
        self._index(records)

    def add(self, record: Record) -> None:
        if record.stamp or record.head or record.sample:  # or it cannot be known again
            for key in record.keys:
                self._by_key[key].append(record)

    def sort_out(self, executor: Executor, layout: Layout, unfinished: Iterable[Record]) -> Sorting:
        """Decide for each of the source's inputs, before any is scanned.

        Files are hashed so that they can be compared with an `unfinished` one of format 1 too.
        """
        inputs = executor.source.inputs
        records = {item: replace(record_of(item, layout), ingested=True) for item in inputs}
        unchanged = {item for item, record in records.items() if self._is_unchanged(record)}
        if files := [item for item in filter(is_file, inputs) if item not in unchanged]:
            listener().advance("Hashing")
            self._index(map(rehashed, self.records))
        hashes = hash_files(executor, files, [*self.records, *(r for r in unfinished if r.sample)])

        sorting = Sorting({}, [])
        for item, record in records.items():
            found, (sample, digest), prefixes, fault = hashes.get(item, Hashes())
            if fault is not None:
                return sorting._replace(fault=fault)
            record = replace(record.with_digest(found), sample=sample, digest=digest)
            try:
                if item in unchanged or self._is_copy(item, record):
                    sorting.skipped.append(item)
                else:
                    self._check_growth(record, prefixes, item.name)
                    sorting.new[item] = record
                    self.add(replace(record, rows=1))  # as it will be, for the files after it
            except InputError as error:
                return sorting._replace(fault=error)
        return sorting

    def may_have_counted(self, record: Record) -> bool:
        return any(record.has_rows_of(known) is not False for known in self._alike(record))

    def _index(self, records: Iterable[Record]) -> None:
        self.records = tuple(records)  # those that it began with, which may gain hashes
        self._by_key: dict[object, list[Record]] = defaultdict(list)
        for record in self.records:
            self.add(record)

    def _alike(self, record: Record) -> list[Record]:
        return [known for key in record.keys for known in self._by_key.get(key, ())]

    def _check_growth(self, record: Record, prefixes: Collection[str], shown: str) -> None:
        for known in self.records if prefixes else ():
            if known.content in prefixes and known.shares_partition_with(record):
                raise InputError(
                    f"{shown} has changed since it was counted as {known.name}: it has grown, so "
                    "its first rows would count twice. Put only the new rows in a file, or build "
                    "a new model from all the files."
                )

    def _is_unchanged(self, record: Record) -> bool:
        """Whether a file is known to be counted without being opened."""
        if record.stamp is not None and self.copies.get(record.name) == _full_stamp(record):
            return True
        return any(map(record.is_unchanged_since, self._alike(record)))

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
        verdicts = [(known, record.has_rows_of(known)) for known in self._alike(record)]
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


def _is_earlier_version(known: Record, record: Record) -> bool:
    return known.name == record.name and known.shares_partition_with(record)


def _full_stamp(record: Record) -> str:
    return f"{record.size} {record.stamp} {record.deletes}"
