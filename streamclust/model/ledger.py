"""The record of each input that a model has counted, by which a file is known again undecoded."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from streamclust.errors import InputError
from streamclust.feedback import listener
from streamclust.io import Input
from streamclust.io.faults import reporting_faults
from streamclust.io.files import FileInput
from streamclust.io.opening.partitions import partition_keys
from streamclust.model.hashing import hash_sample, hash_whole, is_sampled_whole


@dataclass(frozen=True)
class Record:
    name: str  # a file's full path or URL
    rows: int = 0
    size: int | None = None  # None for a stream or an object in memory, which cannot be known again
    stamp: str | None = None  # a local file's times; while they stand, it is not hashed again
    sample: str | None = None  # a hash of up to 16 MB from all over the file
    digest: str | None = None  # a hash of all its bytes; `fit` does not spend a read on it

    def has_contents_of(self, other: "Record") -> bool:
        if self.sample is None or self.sample != other.sample:
            return False
        # The same bytes in the folder of another Hive partition are other rows.
        ours, theirs = _partition_of(self.name), _partition_of(other.name)
        if any(ours[key] != theirs[key] for key in ours.keys() & theirs.keys()):
            return False
        return self.digest is None or other.digest is None or self.digest == other.digest


class Ledger:
    """Looks inputs up among some records."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._by_name: dict[str, Record] = {}
        self._by_sample: dict[str | None, list[Record]] = {}
        for record in records:
            self.add(record)

    def add(self, record: Record) -> None:
        if record.sample is not None:
            self._by_name[record.name] = record
            self._by_sample.setdefault(record.sample, []).append(record)

    def with_contents_of(self, record: Record) -> Record | None:
        alike = self._by_sample.get(record.sample, [])
        return next((known for known in alike if known.has_contents_of(record)), None)

    def unchanged(self, item: Input) -> Record | None:
        """A file's record, if its name, size and times make it needless to hash it again."""
        record = _unhashed(item)
        known = self._by_name.get(record.name)
        if known is None or record.stamp is None:
            return None
        return known if (known.size, known.stamp) == (record.size, record.stamp) else None

    def identify(self, item: Input, hashed: Record | None = None) -> Record:
        """The input's record, with all its bytes hashed. A known file must not have changed."""
        record = hashed or self.unchanged(item) or record_of(item, whole=True)
        known = self._by_name.get(record.name)
        if known is None:
            return record
        if known.rows and not known.has_contents_of(record):
            raise InputError(
                f"{item.name} has changed since it was counted, and rows cannot be taken out of a "
                "model. If it holds only new rows, give it a new name. If it replaces the old "
                "file, build a new model from all the files."
            )
        was_sampled = known.digest is None and not is_sampled_whole(known.size or 0)
        if was_sampled and known.stamp != record.stamp:
            listener().warn(
                f"{item.name} was written or touched after `fit` counted it. It is taken as "
                "unchanged, since its size and samples of its bytes are. If not, build a new model."
            )
        return record


def record_of(item: Input, whole: bool = False) -> Record:
    """With the hash of a sample of a file's bytes, and if `whole` with that of all."""
    record = _unhashed(item)
    if record.size is None or not isinstance(item, FileInput):
        return record
    with reporting_faults(item.name):
        sample = hash_sample(item.file, record.size)
        if not whole:
            return replace(record, sample=sample)
        digest = sample if is_sampled_whole(record.size) else hash_whole(item.file, record.size)
    return replace(record, sample=sample, digest=digest)


def _partition_of(name: str) -> Mapping[str, object]:
    folders = re.split(r"[/\\]", name)[:-1]
    return partition_keys(folders)


def _unhashed(item: Input) -> Record:
    if not isinstance(item, FileInput) or item.file.is_pipe:
        return Record(item.name)
    if item.file.is_remote:
        return Record(item.name, size=item.size)
    with reporting_faults(item.name):
        path = Path(item.file.path).resolve()
        status = path.stat()
    stamp = f"{status.st_mtime_ns}/{status.st_ctime_ns}"
    return Record(str(path), size=status.st_size, stamp=stamp)
