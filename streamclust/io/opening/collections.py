"""A dask array or data frame. Importing this file does not import dask."""

import contextlib
import functools
from collections.abc import Generator
from typing import Any

import numpy as np
import pyarrow as pa

from streamclust.errors import InputError, NoRowsError
from streamclust.io.inputs import SAMPLE_ROWS, Chunk, Input, Request
from streamclust.io.opening.objects import check_array, is_instance, open_object
from streamclust.machine.scheduling import opened


def is_collection(data: Any) -> bool:
    if type(data) is np.ndarray:  # this is asked of every small batch
        return False
    return is_instance(data, "dask.array", "Array") or any(
        is_instance(data, "dask.dataframe", kind) for kind in ("DataFrame", "Series")
    )


class CollectionInput(Input):
    """Sharded jobs work on each `partition`. To `read` it is to fetch them one by one."""

    format, any_thread = "dask", False

    def __init__(self, collection: Any, scheduler: Any = None) -> None:
        self._scheduler = scheduler
        self._zeros = None  # one row of an array's width and type
        if is_instance(collection, "dask.array", "Array"):
            self.name = "The dask array"
            collection = in_whole_rows(collection, self.name)
            self._zeros = np.zeros((1, collection.shape[1]), collection.dtype)
            self._lazy = list(collection.to_delayed().ravel())
        elif collection.ndim == 2:
            self.name = "The dask data frame"
            self._lazy = collection.to_delayed()
        else:
            raise InputError("Cannot read a dask series as a table. Use its to_frame().")
        self._held: dict[int, tuple[Any, Any]] = {}  # a scheduler, and the partition that it holds

    @property
    def has_rows(self) -> bool:
        """An array is taken to have some: to look would compute a partition twice."""
        return self._zeros is not None or bool(self._head)

    @property
    def n_partitions(self) -> int:
        return len(self._lazy)

    def partition(self, index: int, scheduler: Any) -> Any:
        """As a dask `Delayed`. One that has been looked at is not computed again."""
        owner, held = self._held.get(index, (None, None))
        return held if owner is scheduler else self._lazy[index]

    def example(self) -> Any:
        """A few rows of the partitions' kind: a data frame's first ones, or else zeros."""
        if self._zeros is None and not self._head:
            raise NoRowsError(f"{self.name} holds no rows.")
        return self._head[0] if self._zeros is None else self._zeros

    def schema(self) -> pa.Schema:
        return open_object(self.example()).schema() if self.has_rows else pa.schema([])

    def buffer_bytes(self, request: Request) -> int:
        return 0  # the partitions are dask's to account for

    def read(self, request: Request) -> Generator[Chunk]:
        if request.peek and self._zeros is None:
            for rows in self._head:
                yield from (Chunk(chunk.data) for chunk in open_object(rows).read(request))
            return
        for index in range(len(self._lazy)):
            with opened(self._scheduler) as scheduler:
                rows = self.partition(index, scheduler).compute(scheduler=scheduler)
            with contextlib.closing(open_object(rows).read(request)) as chunks:
                for chunk in chunks:
                    yield Chunk(chunk.data, (index + (chunk.done or 0)) / len(self._lazy))

    @functools.cached_property
    def _head(self) -> list[Any]:
        """A data frame's first rows. Only values tell what a column of objects holds."""
        head, wanted = [], SAMPLE_ROWS
        with opened(self._scheduler) as scheduler:
            for index, lazy in enumerate(self._lazy):
                part = (
                    lazy.persist(scheduler=scheduler)
                    if callable(scheduler)
                    else scheduler.persist(lazy)
                )
                self._held[index] = (scheduler, part)
                if len(rows := part.head(wanted).compute(scheduler=scheduler)):
                    head.append(rows)
                if (wanted := wanted - len(rows)) == 0:
                    break
        return head


def in_whole_rows(array: Any, name: str) -> Any:
    """A dask array of numbers, with one chunk across. Its length may be unknown."""
    if array.ndim == 2 and not isinstance(array.shape[1], int):
        raise InputError(f"{name} has an unknown number of columns. Call compute_chunk_sizes().")
    check_array(array.shape, array.dtype, name)
    return array if array.numblocks[1] == 1 else array.rechunk({1: -1})
