"""Tell whether a file begins with all of a counted one, as a copy does once rows are appended."""

from collections import defaultdict
from collections.abc import Iterable

from streamclust.io.digests import BLOCK_BYTES, hash_prefixes
from streamclust.io.files import FileInput
from streamclust.model.records import Record


class Prefixes:
    """The lengths and contents of counted files, in a form that is small enough for a worker."""

    def __init__(self, records: Iterable[Record]) -> None:
        # By first block. That of a short file changes as it grows, so those are under None.
        self._lengths: dict[str | None, set[int]] = defaultdict(set)
        self._contents: set[str] = set()
        for record in records:
            if record.rows and record.length and record.content and record.table is None:
                head = record.head if record.length >= BLOCK_BYTES else None
                self._lengths[head].add(record.length)
                self._contents.add(record.content)

    def of(self, item: FileInput, head: str | None, content: str | None) -> frozenset[str]:
        """The contents that a file with these hashes begins with."""
        if content in self._contents:
            return frozenset([content])
        lengths = self._lengths[None] | self._lengths[head]
        if not lengths or item.format == "parquet":  # which ends in its footer
            return frozenset()
        with item.reporting(), item.file.open_stream() as (stream, _):
            return frozenset(self._contents.intersection(hash_prefixes(stream, sorted(lengths))))
