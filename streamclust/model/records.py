"""What a model records of each input that it has counted."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from streamclust.io.digests import Digest
from streamclust.io.faults import reporting_faults
from streamclust.io.files import FileInput, is_file
from streamclust.io.inputs import Input
from streamclust.io.layout import Layout

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_SMALL_OBJECT_BYTES = 16 << 20  # a second download of this much is hardly noticed


@dataclass(frozen=True)
class Record:
    """A stream or an object in memory has only a name and rows, and cannot be known again."""

    name: str  # a file's full path or URL
    rows: int = 0
    size: int | None = None  # as it is stored
    stamp: str | None = None  # a local file's times, or a remote object's version
    head: str | None = None  # a hash of its first block, after unpacking
    content: str | None = None  # a hash of all of it, after unpacking
    length: int | None = None  # of what `content` is a hash of
    partitions: dict[str, str] = field(default_factory=dict)  # the values of its partition keys
    table: str | None = None  # the id of the lakehouse table that it is part of
    member: str | None = None  # its path within that table
    deletes: str | None = None  # a hash of which of its rows that table had deleted
    ingested: bool = False  # and not counted by `fit`
    sample: str | None = None  # these two are the hashes of format 1
    digest: str | None = None

    def with_digest(self, found: Digest | None) -> Self:
        if found is None:
            return self
        content, length = (found.content, found.length) if found.is_whole else (None, None)
        return replace(self, head=f"{found.head:032x}", content=content, length=length)

    def counted(self, n_rows: int, found: Digest | None) -> Self:
        """After its scan. The hashes of format 1 served only to compare it with older records."""
        return replace(self.with_digest(found), rows=n_rows, sample=None, digest=None)

    @property
    def keys(self) -> list[object]:
        """What it shares with any record of the same rows, or of an earlier version of its file.

        That is its name, its place in a table, which stays when the table is moved, or its start.
        """
        place = self.table and (self.table, self.member)
        return [key for key in ((None, self.name), place, self.head, self.sample) if key]

    def shares_partition_with(self, other: "Record") -> bool:
        shared = self.partitions.keys() & other.partitions.keys()
        return all(self.partitions[key] == other.partitions[key] for key in shared)

    def is_unchanged_since(self, earlier: "Record") -> bool:
        """Whether the two are of one file, which has not been written to."""
        if self.table and (self.table, self.member) == (earlier.table, earlier.member):
            # A table never changes a data file; it writes another.
            return (self.size, self.deletes) == (earlier.size, earlier.deletes)
        return (
            self.stamp is not None
            and (self.name, self.size, self.stamp) == (earlier.name, earlier.size, earlier.stamp)
            and self.deletes == earlier.deletes
            and self.shares_partition_with(earlier)
        )

    def has_rows_of(self, other: "Record") -> bool | None:
        """None if the two start alike, but one was not hashed whole."""
        if not self.shares_partition_with(other):
            return False
        if self.table and self.table == other.table and self.member != other.member:
            return False  # a table's files are distinct, even if their bytes are equal
        if self.is_unchanged_since(other):
            return True
        for ours, theirs in ((self.content, other.content), (self.digest, other.digest)):
            if ours and theirs:
                return ours == theirs
        pairs = ((self.head, other.head), (self.sample, other.sample))
        return None if any(ours and ours == theirs for ours, theirs in pairs) else False


def record_of(item: Input, layout: Layout) -> Record:
    """What is known of an input without reading it."""
    if not is_file(item):
        return Record(item.name)
    file = item.file
    name, size, stamp = item.name, item.size, file.version
    if not file.is_remote:
        with reporting_faults(item.name):
            path = Path(file.path).resolve()
            name, (size, stamp) = str(path), size_and_stamp(path)
    # A table tells its own files apart, and its paths need not give away unused values.
    used = [
        key for key in file.partitions if not file.table or key in (*layout.columns, layout.weight)
    ]
    partitions = {key: partition_text(file.partitions[key][0].as_py()) for key in used}
    record = Record(name, 0, size, stamp, partitions=partitions, deletes=file.deletes)
    if file.table is None:
        return record
    return replace(record, table=file.table.id, member=file.table.member(name))


def size_and_stamp(path: Path) -> tuple[int, str]:
    status = path.stat()
    return status.st_size, f"{status.st_mtime_ns}/{status.st_ctime_ns}"


def partition_text(value: Any) -> str:
    """The same for `01`, 1 and 1.0, since a value's type depends on the other folders."""
    text = str(value).replace(_NULL_PARTITION, "None")
    try:
        return repr(float({"true": "1", "false": "0"}.get(text.lower(), text)))
    except ValueError:
        return text


def always(item: FileInput) -> bool:
    return True


def never(item: FileInput) -> bool:
    return False


def unless_downloaded_twice(item: FileInput) -> bool:
    """For `fit`. A large object is known by its version, and a copy of it is refused.

    So is a large file of which the scan has read little.
    """
    is_large = (item.file.size or 0) > _SMALL_OBJECT_BYTES
    if is_large and item.is_mostly_skipped:
        return False
    return item.file.version is None or not is_large or item.is_hashed_in_passing
