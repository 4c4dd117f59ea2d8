"""Cut a source into runs of rows that can be read apart. Only sizes decide where."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from streamclust.errors import InputError
from streamclust.io.background import REQUESTS_AT_ONCE, ordered_map
from streamclust.io.digests import blocks_of
from streamclust.io.files import FileInput
from streamclust.io.inputs import Input
from streamclust.io.opening.objects import open_object
from streamclust.io.source import Source
from streamclust.messages.message import Message
from streamclust.messages.wording import printable

_ONE_SHARD_BYTES = 8 * 10**6  # a source up to this size is not worth cutting
MOST_BYTES = 10**9  # in a shard: a second or two of work, which is all that a lost worker costs


@dataclass(slots=True)
class Shard:
    """Consecutive parts of files, or one partition of a dask collection."""

    parts: list[FileInput]
    positions: list[int]  # for each part or the partition, its input's position in the source
    partition: int | None = None
    first_row: int | None = None  # in the source, once that is known

    @property
    def size(self) -> int:
        return max(1, sum(part.size or 0 for part in self.parts))

    @contextlib.contextmanager
    def opened(self, *rows: Any) -> Iterator[Source]:
        """A source, on the machine that is to read it. `rows` is the partition, computed.

        Readers name a row by its file. An error from elsewhere has it in the field `row`.
        """
        inputs: list[Input] = [*self.parts, *map(open_object, rows)]
        if self.partition is not None:
            inputs[0].name = f"Partition {self.partition:,}"
        source = Source(inputs, first_row=self.first_row or 0)
        try:
            yield source
        except InputError as error:
            if self.first_row is None and "row" in error.message.fields:
                where = f"row {inputs[0].first_row:,} of {inputs[0].name}"
                template = "{error} Rows are counted from {where}."
                raise InputError(Message(template, error=error.message, where=where)) from None
            raise

    def check_visible(self, viewer: str) -> None:
        for file in (part.file for part in self.parts if not part.file.is_remote):
            path = Path(file.path)
            if not path.exists():
                raise InputError(
                    f"{viewer} cannot see {printable(file.path)}. Put the data where all workers "
                    "have it under that path, or give a URL such as s3://."
                )
            if file.size not in (None, path.stat().st_size):
                raise InputError(
                    f"{viewer} finds {path.stat().st_size:,} bytes in {printable(file.path)}, not "
                    f"{file.size:,}. The file has changed, or the worker has another by that name."
                )


def shard_bytes(total_bytes: int) -> int:
    """Shards grow in size and in number alike: each costs a tree's slow start and a merge."""
    return min(math.isqrt(max(1, total_bytes) * _ONE_SHARD_BYTES), MOST_BYTES)


def split_files(files: Sequence[FileInput], size: int | None = None) -> list[list[FileInput]]:
    """Each file's parts, of about `size` bytes; by default, of what suits that file alone.

    A file that is too small to split is not opened.
    """

    def split(item: FileInput) -> list[FileInput]:
        item = item.portable()
        own_size = size or shard_bytes(item.size or 0)
        count = round((item.size or 0) / own_size)
        try:
            parts = item.split(count) if count > 1 and item.file.can_seek else [item]
        except InputError:  # the task that reads it will say so, when the file's turn has come
            return [item]
        if len(parts) > 1:
            _share_out_blocks(parts, len(blocks_of(item.size or 0)))
        return parts

    return list(ordered_map(split, files, REQUESTS_AT_ONCE, REQUESTS_AT_ONCE))


def portable(item: FileInput) -> FileInput:
    """The input for another process: with a full path, and no options but those of its format."""
    return item.portable()


def pack(parts_by_input: Sequence[Sequence[FileInput]], size: int) -> list[Shard]:
    """A shard for each part of a split file, and for each run of whole files up to `size`."""
    shards: list[Shard] = []
    room = 0
    for position, parts in enumerate(parts_by_input):
        for part in parts:
            if len(parts) > 1 or room <= (part.size or 0) // 2:
                shards.append(Shard([], []))
                room = size if len(parts) == 1 else 0
            shards[-1].parts.append(part)
            shards[-1].positions.append(position)
            room -= part.size or 0
    return shards


def _share_out_blocks(parts: Sequence[FileInput], n_blocks: int) -> None:
    """Each part hashes about those bytes that it reads."""
    ends = [0, *accumulate(part.size or 0 for part in parts)]
    for part, (start, stop) in zip(parts, pairwise(ends), strict=True):
        part.blocks = range(n_blocks * start // ends[-1], n_blocks * stop // ends[-1])
