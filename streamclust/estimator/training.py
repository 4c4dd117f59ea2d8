"""The rows that a `Birch` learns from, and the last of them, whose `labels_` may be asked for."""

import math
import weakref
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.encoding.encoder import Encoder
from streamclust.encoding.matrix import Matrix
from streamclust.estimator.inputs import Features
from streamclust.model.stream import Stream
from streamclust.passes.executors.base import Job
from streamclust.passes.executors.local import run_in_memory
from streamclust.passes.label import Labeller

_COPIED_BYTES = 1 << 20


class LastBatch:
    """A large batch is borrowed, and its fingerprints show whether its owner has changed it."""

    def __init__(self, data: Any, rows_read: int, fingerprints: list[Floats] | None = None) -> None:
        """`data` is a `Matrix`, a dask collection, or None if it is not to be kept."""
        self.rows_read = rows_read  # by the model, with this batch
        self.labels: tuple[Labeller, Ints] | None = None  # and what gave them
        self._is_copy = isinstance(data, Matrix) and 8 * math.prod(data.rows.shape) <= _COPIED_BYTES
        self._data = data.copy() if self._is_copy else data
        self._fingerprints = None if self._is_copy else fingerprints
        self._rows: weakref.ref[Any] | None = None

    def let_go(self) -> None:
        """Hold an array only for as long as its owner does, so that `fit` keeps no X alive."""
        if isinstance(self._data, Matrix) and not self._is_copy:
            self._rows, self._data = weakref.ref(self._data.rows), replace(self._data, rows=None)

    @property
    def data(self) -> Any:
        """None if it has changed, is gone, or was left out of a pickle."""
        data = self._data
        if self._rows is not None:
            if (rows := self._rows()) is None:
                return None
            data = replace(data, rows=rows)
        if self._fingerprints:
            fingerprints = np.concatenate(data.fingerprints())
            if not np.array_equal(fingerprints, np.concatenate(self._fingerprints), equal_nan=True):
                return None
        return data

    def __getstate__(self) -> dict[str, Any]:
        borrowed = () if self._is_copy else ("_data", "_fingerprints", "_rows")
        return vars(self) | dict.fromkeys(borrowed)


@dataclass
class TrainingRows:
    """An X in memory, as a `Matrix`. A dask collection has a subclass."""

    features: Features
    encoder: Encoder
    data: Any

    def scan(self, encoder: Encoder, stage: str, job: Job[Any]) -> Any:
        if self.encoder.missing == "mean":  # which is found before the rows are added
            self.data.check(self.encoder)
        return run_in_memory(self.data, encoder, job)

    def add_to(self, stream: Stream) -> LastBatch:
        fingerprints = stream.add(self.data)
        return LastBatch(self.data, stream.rows_read, fingerprints)
