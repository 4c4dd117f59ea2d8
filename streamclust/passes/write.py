"""The pass that writes labels: to one file, to a file for each shard, or into a table.

A shard that does not know its first row numbers its rows from 0. Its part is corrected afterwards,
which costs far less than reading the data twice.
"""

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.arrays import Floats, Ints
from streamclust.core.clustering import nearest_anchors
from streamclust.core.passes import Aggregation, ShardContext
from streamclust.core.space import Space
from streamclust.errors import OutputError
from streamclust.io.buffers import text_array, to_arrow
from streamclust.io.labels import LabelWriter
from streamclust.io.outputs import PathLike
from streamclust.io.privacy import Privacy
from streamclust.machine.scheduling import worker_name
from streamclust.passes.label import LabelledBatch

Addition = Callable[[LabelledBatch], pa.Array]  # a further column, for a batch's usable rows


class Part(NamedTuple):
    """The labels of a shard."""

    labels: Any  # their path, or a table
    writer: Any  # a `LabelWriter`, until the shard ends
    first_written: int  # in its column `row`
    first_row: int = 0  # in the source
    has_rows: bool = False


@dataclass
class Write(Aggregation[LabelledBatch, list[Part]]):
    """The result has a part for each shard that has rows."""

    ids: Ints
    kept: Sequence[pa.Field]  # with the types of the source's first file, so that parts agree
    privacy: Privacy
    additions: Mapping[str, Addition]
    destination: PathLike | None = None  # the one file
    drafts: Path | None = None  # or a folder for the shards' files

    def __post_init__(self) -> None:
        self.keep = [column.name for column in self.kept]

    def start(self, shard: ShardContext) -> list[Part]:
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
        return [Part(path, writer, shard.source.first_row)]

    def update(self, state: list[Part], batch: LabelledBatch) -> list[Part]:
        [part] = state
        added = {name: make(batch) for name, make in self.additions.items()}
        part.writer.write(batch.encoded.raw, self._columns(batch), **added)
        return [part._replace(has_rows=True)]

    def close(self, state: list[Part]) -> list[Part]:
        [part] = state
        labels = part.labels or part.writer.table
        return [part._replace(labels=labels, writer=None)] if part.has_rows else []

    def merge(self, first: list[Part], later: list[Part], n_rows: int) -> list[Part]:
        return first + [part._replace(first_row=part.first_row + n_rows) for part in later]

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


def cluster_names(names: Sequence[str | None], batch: LabelledBatch) -> pa.Array:
    """`names` ends with None, for the noise."""
    is_named = np.array([name is not None for name in names]).take(batch.labels)
    return text_array([name or "" for name in names]).take(to_arrow(batch.labels, is_named))


def nearest_entries(means: Floats, space: Space, batch: LabelledBatch) -> pa.Array:
    return to_arrow(nearest_anchors(batch.encoded.usable.rows, means, space).astype(np.int32))
