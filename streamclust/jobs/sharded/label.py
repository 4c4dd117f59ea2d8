"""Label each shard into a Parquet file of its own. The folder of them appears whole or not at all.

Row numbers come from an earlier scan or from metadata. Failing both, a part is written with its
own numbers and corrected afterwards, which costs far less than reading the data twice.
"""

import functools
import operator
import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from streamclust.engine.scan import Scanner
from streamclust.errors import NoRowsError, OutputError
from streamclust.io.files import File, FileInput
from streamclust.io.formats.parquet import ParquetInput
from streamclust.io.kept import kept_fields
from streamclust.io.labels import LabelWriter, renumber_labels, renumbered
from streamclust.io.outputs import PathLike, atomic_folder
from streamclust.io.privacy import Privacy
from streamclust.io.shards import Shard
from streamclust.io.source import Source
from streamclust.jobs.assign import Assignment, Labeller
from streamclust.jobs.sharded.graph import Fold
from streamclust.jobs.sharded.passes import Passes, detached, pass_bytes
from streamclust.machine.scheduling import worker_name
from streamclust.options.table import FormatOptions


class _Labelled(NamedTuple):
    found: Assignment  # without a table
    parts: list[Path | pa.Table | None]  # for each shard; None if it has no rows

    def followed_by(self, later: "_Labelled") -> "_Labelled":
        ours, theirs = self.found, later.found
        found = Assignment(
            ours.counts + theirs.counts,
            ours.weights + theirs.weights,
            ours.noise_weight + theirs.noise_weight,
            ours.cost + theirs.cost,
            None,
        )
        return _Labelled(found, self.parts + later.parts)


def label_shards(
    labeller: Labeller,
    scanner: Scanner,
    labels: PathLike | None,
    keep: Sequence[str],
    privacy: Privacy,
) -> Assignment:
    passes = Passes(scanner.source, scanner.options)
    shards = passes.shards
    if passes.collection is None and shards[-1].first_row is None:
        lengths = passes.each("Counting", operator.attrgetter("n_rows"), shards)
        if None not in lengths:
            passes.number_rows(lengths)
    is_numbered = shards[-1].first_row is not None
    kept = pa.schema(kept_fields(passes.source, keep))
    task_bytes = pass_bytes(scanner, keep)

    def label_into(drafts: Path | None) -> tuple[Assignment, list[tuple[Any, int]]]:
        """What was found; and each part that has rows, with the number of its first row."""
        work = functools.partial(_label, labeller, detached(scanner), kept, drafts)
        fold = Fold("label", work, _Labelled.followed_by, task_bytes)
        found, parts = passes.scan("Labelling", fold)
        if not found.counts.rows_read:
            raise NoRowsError(f"{passes.source.name} holds no rows.")
        pairs = zip(parts, shards, strict=True)
        return found, [(part, shard.first_row or 0) for part, shard in pairs if part is not None]

    if labels is None:
        found, tables = label_into(None)
        return replace(found, table=pa.concat_tables(renumbered(*pair) for pair in tables))
    with atomic_folder(labels, privacy) as (drafts, finished):
        found, parts = label_into(drafts)
        finished += [path for path, _ in parts]
        if not is_numbered:
            misnumbered = [_as_shard(path, first_row) for path, first_row in parts if first_row]
            passes.each("Numbering", _renumber, misnumbered)
    return found


def _label(
    labeller: Labeller, scanner: Scanner, kept: pa.Schema, drafts: Path | None, shard: Source
) -> _Labelled:
    if drafts is not None and not drafts.is_dir():
        raise OutputError(
            f"{worker_name()} cannot see the folder {drafts.parent.parent}. Write the labels to a "
            "place that all workers have under the same path."
        )
    # A name of its own for each attempt, since a worker that was given up for lost may write on.
    path = drafts and drafts / f"{uuid.uuid4().hex}.parquet"
    shard.schema = kept  # so that all parts have the types of the source's first file
    found = labeller.run(replace(scanner, source=shard), LabelWriter(path, shard, kept.names))
    part = found.table if path is None else path
    return _Labelled(replace(found, table=None), [part if found.counts.rows_read else None])


def _as_shard(part: Path, first_row: int) -> Shard:
    # Its size is left open: a task that is run again may find the part renumbered already.
    item = ParquetInput(File(str(part), part.name, size=None), FormatOptions())
    return Shard([item], [], first_row=first_row)


def _renumber(part: Source) -> None:
    [item] = part.inputs
    assert isinstance(item, FileInput)
    renumber_labels(Path(item.file.path), part.first_row)
