"""`Birch` on a dask array or data frame: sharded passes to learn, and lazy results."""

import copy
import io
import pickle
from dataclasses import replace
from typing import Any

import dask
import numpy as np

from streamclust.arrays import Floats
from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.engine.scan import Scanner
from streamclust.errors import InputError, OptionError
from streamclust.estimator.intake import Intake
from streamclust.io.choosing.numeric import choose_columns
from streamclust.io.layout import Layout
from streamclust.io.opening.collections import CollectionInput, in_whole_rows
from streamclust.io.opening.objects import is_instance
from streamclust.io.opening.sources import open_source
from streamclust.jobs.grown import Grown
from streamclust.jobs.sharded.learn import ShardedSteps
from streamclust.jobs.sharded.passes import Passes
from streamclust.jobs.sharded.refine import lloyd_steps
from streamclust.model.records import never
from streamclust.options import Options
from streamclust.tree.cftree import CFTree

_WEIGHT = "sample_weight"


class Partitions:
    """A collection whose columns are read as `intake` reads a batch. Use it while `connected`."""

    def __init__(
        self, data: Any, sample_weight: Any, options: Options, intake: Intake | None
    ) -> None:
        is_weighted = sample_weight is not None
        if is_weighted and options.weight is not None:
            raise OptionError("With a dask collection, give either weight or sample_weight.")
        self._options, self._intake, self._is_weighted = options, intake, is_weighted
        self._source = open_source(
            _with_weights(data, sample_weight) if is_weighted else data, options
        )
        self._steps = ShardedSteps(self._source, options)
        self.connected = self._source.connected

    def read_columns(self) -> Intake:
        """The intake, completed by the first rows if this is the first batch."""
        [collection] = self._source.inputs
        assert isinstance(collection, CollectionInput)
        example, weight = collection.example(), None
        if self._is_weighted:
            is_array = isinstance(example, np.ndarray)
            weight = f"x{example.shape[1] - 1}" if is_array else _WEIGHT
            example = example[:, :-1] if is_array else example.drop(columns=_WEIGHT)
        intake = (self._intake or Intake.of(example, self._options)).read(example)[0]
        layout = intake.layout or _every_column(example, intake.names)
        if weight is not None:
            layout = replace(layout, weight=weight)
            if isinstance(example, np.ndarray):
                layout = replace(layout, array_width=example.shape[1] + 1)
        self._scanner = Scanner(self._source, layout, self._options, intake.fill)
        self._scanner.batch_rows = max(1, min(1 << 16, (1 << 20) // layout.width))
        return intake

    def column_means(self) -> Floats:
        """From here on they stand in for missing values."""
        self._scanner.fill = self._steps.column_means(self._scanner)
        return self._scanner.fill

    def grow(self, empty: CFTree) -> Grown:
        return self._steps.grow(self._scanner, empty, never)[0]

    def refined(self, clustering: Clustering, summary: Summary, space: Space) -> Clustering:
        passes = Passes(self._source, self._options)
        return lloyd_steps(clustering, summary, space, passes, self._scanner)


def lazy_labels(estimator: Any, data: Any) -> Any:
    """What the estimator, as it is now, predicts: a dask array, or a frame's dask series."""
    frozen = dask.delayed(_frozen(estimator), traverse=False)
    if not is_instance(data, "dask.array", "Array"):
        return data.map_partitions(_predict_series, frozen, meta=("cluster", np.int64))
    rows = in_whole_rows(data, "X")
    return rows.map_blocks(_predict, frozen, drop_axis=1, meta=np.empty(0, np.int64))


def _every_column(example: Any, names: list[str] | None) -> Layout:
    """All columns, in the order of `names` if the batch has names too."""
    if isinstance(example, np.ndarray):
        width = example.shape[1]
        return Layout([f"x{place}" for place in range(width)], [None] * width, None, width)
    columns = [str(label) for label in example.columns]
    if names is not None and all(isinstance(label, str) for label in example.columns):
        places = {name: place for place, name in enumerate(names)}
        columns.sort(key=lambda column: places.get(column, places.get(f"{column}[0]", 0)))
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
        weights = rows.map_blocks(_repeated, weights, drop_axis=1, meta=np.empty(0))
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


def _repeated(rows: Any, weight: float) -> Floats:
    return np.full(len(rows), weight, np.float64)


def _beside(rows: Any, weights: Any) -> Floats:
    if len(rows) != len(weights):
        raise InputError(
            f"A chunk of X has {len(rows):,} rows, and its sample_weight {len(weights):,}."
        )
    return np.column_stack([rows, weights]).astype(np.float64, copy=False)


def _frozen(estimator: Any) -> bytes:
    """A pickle for the workers: on one thread, and without the client, which cannot travel."""
    twin, stored = copy.copy(estimator), io.BytesIO()
    twin.n_jobs = 1

    class Pickler(pickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            is_left_out = hasattr(type(value), "__dask_graph__") or any(
                hasattr(type(value), name) for name in ("scatter", "scheduler_address")
            )
            return (type(None), ()) if is_left_out else NotImplemented

    Pickler(stored, pickle.HIGHEST_PROTOCOL).dump(twin)
    return stored.getvalue()


def _predict(partition: Any, frozen: bytes) -> Any:
    return pickle.loads(frozen).predict(partition) if partition.shape[0] else np.empty(0, np.int64)


def _predict_series(partition: Any, frozen: bytes) -> Any:
    return partition.iloc[:, :0].assign(cluster=_predict(partition, frozen))["cluster"]
