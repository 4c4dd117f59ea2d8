"""The pass that writes labels: to one file, to a file for each shard, or into a table.

A shard that does not know its first row numbers its rows from 0. Its part is corrected afterwards,
which costs far less than reading the data twice.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.arrays import Ints
from streamclust.core.passes import Pass, ShardContext
from streamclust.errors import OutputError
from streamclust.io.labels import LabelWriter
from streamclust.io.outputs import PathLike
from streamclust.io.privacy import Privacy
from streamclust.machine.scheduling import worker_name
from streamclust.passes.label import LabelledBatch


class Part(NamedTuple):
    """The labels of a shard that has rows."""

    labels: Any  # their path, or a table
    first_row: int  # in the source
    first_written: int  # in its column `row`


@dataclass
class _Written:
    writer: LabelWriter | None  # until the shard ends
    path: PathLike | None
    first_written: int
    has_rows: bool = False
    parts: list[Part] = field(default_factory=list)


@dataclass
class Write(Pass[LabelledBatch, _Written, list[Part]]):
    ids: Ints
    kept: Sequence[pa.Field]  # with the types of the source's first file, so that parts agree
    privacy: Privacy
    destination: PathLike | None = None  # the one file
    drafts: Path | None = None  # or a folder for the shards' files

    def __post_init__(self) -> None:
        self.keep = [column.name for column in self.kept]

    def start(self, shard: ShardContext) -> _Written:
        path = self.destination
        if self.drafts is not None:
            if not self.drafts.is_dir():
                raise OutputError(
                    f"{worker_name()} cannot see the folder {self.drafts.parent.parent}. Write the "
                    "labels to a place that all workers have under the same path."
                )
            # A name for each attempt, since a worker that was given up for lost may write on.
            path = self.drafts / f"{uuid.uuid4().hex}.parquet"
        writer = shard.resources.enter_context(LabelWriter(path, self.kept, self.privacy))
        return _Written(writer, path, shard.source.first_row)

    def update(self, state: _Written, batch: LabelledBatch) -> _Written:
        assert state.writer is not None
        state.writer.write(batch.encoded.raw, self._columns(batch))
        state.has_rows = True
        return state

    def close(self, state: _Written) -> _Written:
        assert state.writer is not None
        part = Part(state.path or state.writer.table, 0, state.first_written)
        return _Written(None, None, 0, parts=[part] if state.has_rows else [])

    def merge(self, first: _Written, later: _Written, n_rows: int) -> _Written:
        first.parts += [part._replace(first_row=part.first_row + n_rows) for part in later.parts]
        return first

    def finish(self, state: _Written) -> list[Part]:
        return state.parts

    def _columns(self, batch: LabelledBatch) -> dict[str, NDArray[Any]]:
        """The usable rows' results, each at its row's position among all rows."""
        labels, measures, usable = batch.labels, batch.measures, batch.encoded.raw.usable
        columns: dict[str, NDArray[Any]] = {
            "cluster": np.append(self.ids, -1).astype(np.int32).take(labels),
            "distance": measures.distances,
        }
        if measures.probabilities is not None:
            columns["probability"] = measures.probabilities * (labels >= 0)
        if usable is not None:
            for name, values in columns.items():
                columns[name] = np.zeros(len(usable), values.dtype)
                columns[name][usable] = values
        return columns
