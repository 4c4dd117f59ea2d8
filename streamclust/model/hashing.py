"""Hash files before a scan, as far as it takes to compare them with those that are counted.

Only a file's whole content decides that it is. A first block that no other shares decides that it
is not, so a new file is hashed as it is scanned, and not in a read of its own.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

from streamclust.errors import InputError
from streamclust.io.digests import BLOCK_BYTES, Digest, hash_prefixes
from streamclust.io.files import FileInput
from streamclust.io.inputs import Input
from streamclust.model.formats.format_1_hashes import comparable_hashes
from streamclust.model.records import Record
from streamclust.passes.executors.base import Executor


class Hashes(NamedTuple):
    digest: Digest | None = None
    format_1: tuple[str | None, str | None] = (None, None)  # a record's `sample` and `digest`
    prefixes: Collection[str] = ()  # the counted contents that it begins with, as if it had grown
    fault: InputError | None = None  # to be raised once the files before it are counted


def hash_files(
    executor: Executor, files: Sequence[FileInput], known: Sequence[Record]
) -> dict[Input, Hashes]:
    """Files that start alike are hashed whole, since they are compared with each other too."""
    hash_file = _Hasher(known).hashes
    found = dict(zip(files, executor.map_files("Hashing", hash_file, files), strict=True))
    digests = {item: own.digest for item, own in found.items() if own.digest}
    heads = Counter(digest.head for digest in digests.values())
    alike = [item for item, own in digests.items() if heads[own.head] > 1 and not own.is_whole]
    wholes = executor.map_files("Hashing", partial(hash_file, whole=True), alike)
    return dict([*found.items(), *zip(alike, wholes, strict=True)])


class _Hasher:
    """It holds what it needs of the records, in a form that is small enough for a worker."""

    def __init__(self, records: Sequence[Record]) -> None:
        self._heads = {record.head for record in records}
        self._format_1_sizes = {record.size for record in records if record.sample}
        # By first block. That of a short file changes as it grows, so those are under None.
        self._lengths: dict[str | None, set[int]] = defaultdict(set)
        self._contents: set[str] = set()
        for record in records:
            if record.rows and record.length and record.content and record.table is None:
                head = record.head if record.length >= BLOCK_BYTES else None
                self._lengths[head].add(record.length)
                self._contents.add(record.content)

    def hashes(self, item: FileInput, whole: bool = False) -> Hashes:
        try:
            format_1 = comparable_hashes(item, self._format_1_sizes)
            digest = item.hashed(whole)
            if (head := f"{digest.head:032x}") in self._heads:
                digest = item.hashed()
            return Hashes(digest, format_1, self._prefixes(item, head, digest))
        except InputError as error:
            return Hashes(fault=error)

    def _prefixes(self, item: FileInput, head: str, digest: Digest) -> set[str]:
        if digest.is_whole and digest.content in self._contents:
            return {digest.content}
        lengths = self._lengths[None] | self._lengths[head]
        if not lengths or item.format == "parquet":  # which ends in its footer
            return set()
        with item.reporting(), item.file.open_stream() as (stream, _):
            return self._contents.intersection(hash_prefixes(stream, sorted(lengths)))
