"""`Birch` on a dask array or data frame: sharded passes to learn, and lazy results."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.encoding.encoder import Encoder
from streamclust.encoding.reader import MOST_BATCH_ROWS, Pace, Reader
from streamclust.errors import InputError, OptionError
from streamclust.estimator.inputs import Features, first_batch
from streamclust.estimator.training import LastBatch, TrainingRows
from streamclust.io.choosing.numeric import choose_columns
from streamclust.io.layout import Layout
from streamclust.io.opening.collections import CollectionInput, in_whole_rows
from streamclust.io.opening.objects import is_instance
from streamclust.io.opening.sources import open_source
from streamclust.io.schemas import numbered_names
from streamclust.kernels.threads import using_threads
from streamclust.model.stream import Stream
from streamclust.options import Options
from streamclust.passes.executors import executor_for
from streamclust.passes.executors.base import Executor, Job

_WEIGHT = "sample_weight"
_BATCH_VALUES = 1 << 20


@dataclass
class _Collection(TrainingRows):
    executor: Executor
    layout: Layout  # by which the partitions are read, with any `sample_weight` as a column

    def scan(self, encoder: Encoder, stage: str, job: Job[Any]) -> Any:
        return self.executor.run(stage, self._reader(encoder), job).value

    def add_to(self, stream: Stream) -> LastBatch:
        stream.add_source(self.executor, self._reader(stream.encoder.for_learning))
        return LastBatch(self.data, stream.rows_read)

    def _reader(self, encoder: Encoder) -> Reader:
        width = encoder.categories.width if encoder.categories else self.layout.width
        batch_rows = max(1, min(MOST_BATCH_ROWS, _BATCH_VALUES // width))
        return Reader(replace(encoder, layout=self.layout), Pace(batch_rows))


@contextlib.contextmanager
def opened_collection(
    data: Any, sample_weight: Any, options: Options, known: tuple[Features, Encoder] | None
) -> Iterator[TrainingRows]:
    is_weighted = sample_weight is not None
    if is_weighted and options.weight is not None:
        raise OptionError("With a dask collection, give either weight or sample_weight.")
    source = open_source(_with_weights(data, sample_weight) if is_weighted else data, options)
    [collection] = source.inputs
    assert isinstance(collection, CollectionInput)
    with executor_for(source, options) as executor:
        example = collection.example()
        is_array = isinstance(example, np.ndarray)
        if is_weighted:
            example = example[:, :-1] if is_array else example.drop(columns=_WEIGHT)
        features, encoder = known or first_batch(example, options)[:2]
        features.conformed(example)
        layout = encoder.layout if features.is_chosen else _every_column(example, features.names)
        if is_weighted and is_array:
            width = example.shape[1]
            layout = replace(layout, weight=f"x{width}", array_width=width + 1)
        elif is_weighted:
            layout = replace(layout, weight=_WEIGHT)
        yield _Collection(features, encoder, data, executor, layout)


def lazy_labels(label: Callable[[Any], Ints], features: Features, data: Any) -> Any:
    """A dask array, or for a frame a dask series."""
    predict = dask.delayed(partial(_predict, label, features), traverse=False)
    if not is_instance(data, "dask.array", "Array"):
        return data.map_partitions(_as_series, predict, meta=("cluster", np.int64))
    rows = in_whole_rows(data, "X")
    return rows.map_blocks(_as_array, predict, drop_axis=1, meta=np.empty(0, np.int64))


def _every_column(example: Any, names: list[str] | None) -> Layout:
    """All columns, in the order of `names` if the batch has names too."""
    if isinstance(example, np.ndarray):
        width = example.shape[1]
        return Layout(numbered_names(width), [None] * width, None, width)
    columns = [str(label) for label in example.columns]
    if names is not None and all(isinstance(label, str) for label in example.columns):
        positions = {name: index for index, name in enumerate(names)}
        columns.sort(key=lambda column: positions.get(column, positions.get(f"{column}[0]", 0)))
    return choose_columns(open_source(example), Options(columns=tuple(columns)))


def _with_weights(data: Any, weights: Any) -> Any:
    """The weights as one more column."""
    if not is_instance(data, "dask.array", "Array"):
        if _WEIGHT in data.columns or not (
            np.isscalar(weights) or dask.is_dask_collection(weights)
        ):
            raise InputError(
                "For a dask data frame, sample_weight must be a dask series, and no column may "
                "have that name. Or name a column of weights, with weight=."
            )
        return data.assign(**{_WEIGHT: weights})
    import dask.array as da

    rows = in_whole_rows(data, "X")
    if np.isscalar(weights):
        weights = rows[:, 0].map_blocks(np.full_like, weights, float, dtype=float)
    weights = da.asarray(weights)
    if weights.shape == rows.shape[:1] and isinstance(rows.shape[0], int):
        weights = weights.rechunk(rows.chunks[:1])
    elif weights.numblocks != rows.numblocks[:1] or not np.isnan(rows.shape[0] + weights.size):
        raise InputError(
            f"sample_weight has the shape {weights.shape}; expected ({rows.shape[0]},), and the "
            "same chunks as X if their lengths are unknown."
        )
    return da.blockwise(
        _beside, "ij", rows, "ij", weights, "i",
        adjust_chunks={"j": rows.shape[1] + 1}, align_arrays=False, meta=np.empty((0, 0)),
    )  # fmt: skip


def _beside(rows: Any, weights: Any) -> Floats:
    if len(rows) != len(weights):
        raise InputError(
            f"A chunk of X has {len(rows):,} rows, and its sample_weight {len(weights):,}."
        )
    return np.column_stack([rows, weights]).astype(np.float64, copy=False)


def _predict(label: Callable[[Any], Ints], features: Features, partition: Any) -> Any:
    if partition.shape[0] == 0:
        return np.empty(0, np.int64)
    with using_threads(1):  # as dask has counted
        return label(features.conformed(partition))


def _as_array(partition: Any, predict: Any) -> Any:
    return predict(partition)


def _as_series(partition: Any, predict: Any) -> Any:
    return partition.iloc[:, :0].assign(cluster=predict(partition))["cluster"]
