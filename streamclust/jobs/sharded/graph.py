"""Fold shards on a dask scheduler, in a tree whose shape depends on their number alone."""

import contextlib
import functools
import operator
import pickle
import uuid
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple

from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

import streamclust
from streamclust.errors import OptionError
from streamclust.io import Source
from streamclust.io.shards import Shard
from streamclust.jobs.sharded.worker import Report, join_all, work_on

FAN_IN = 4  # more would hold more summaries at once, and fewer would merge each one more often
_RETRIES = 2

Key = tuple[str, int]
Heard = Callable[[Shard, Report], None]


class Fold(NamedTuple):
    name: str  # on dask's dashboard
    work: Callable[[Source], Any]  # on one shard
    join: Callable[[Any, Any], Any]  # a result, and that of the shards after it
    task_bytes: int = 0  # the most that either holds


class _Tree(NamedTuple):
    """The tasks for one group of shards."""

    graph: HighLevelGraph
    root: Key
    shards_by_report: dict[Key, Shard]

    @property
    def wanted(self) -> list[Key]:
        return [self.root, *self.shards_by_report]


def run_folds(
    scheduler: Any,
    fold: Fold,
    groups: Sequence[Sequence[Shard]],
    heard: Heard,
    n_local: int,
    partitions: Sequence[Delayed] = (),
) -> Generator[Any]:
    """Each group's result, in order. `heard` is told of each of its shards before that.

    `scheduler` is an open one, and a local one runs `n_local` tasks at a time. The shards of a
    dask collection are one group, and have its `partitions`.
    """
    work = _seal(work_on, fold.task_bytes, fold.work)
    join = _seal(join_all, fold.task_bytes, fold.join)
    plant = functools.partial(_plant, fold.name, work, join, partitions)
    if callable(scheduler):
        for group in groups:
            yield _run_here(scheduler, plant(group), heard, n_local)
    else:
        with _explained():
            yield from _run_on_cluster(scheduler, [plant(group) for group in groups], heard)


def _seal(task: Callable[..., Any], task_bytes: int, step: Callable[..., Any]) -> bytes:
    return pickle.dumps(
        functools.partial(task, streamclust.__version__, task_bytes, pickle.dumps(step))
    )


def _plant(
    name: str, work: bytes, join: bytes, partitions: Sequence[Delayed], shards: Sequence[Shard]
) -> _Tree:
    token = uuid.uuid4().hex  # files can change, so no result may be used again
    tasks: dict[Key, Any] = {}
    level, shards_by_report = [], {}
    for place, shard in enumerate(shards):
        key, report = (f"{name}-{token}", place), (f"report-{token}", place)
        rows = [partitions[place].key] if partitions else []
        tasks[key] = (operator.call, (pickle.loads, work), pickle.dumps(shard), *rows)
        tasks[report], shards_by_report[report] = (operator.getitem, key, 0), shard
        level.append(key)
    while len(level) > 1:
        below, level = level, []
        for start in range(0, len(below), FAN_IN):
            if len(children := below[start : start + FAN_IN]) == 1:
                level += children
            else:
                level.append((f"merge-{token}", len(tasks)))
                tasks[level[-1]] = (operator.call, (pickle.loads, join), *children)
    graph = HighLevelGraph.from_collections(token, tasks, dependencies=list(partitions))
    return _Tree(graph, level[0], shards_by_report)


def _run_here(scheduler: Any, tree: _Tree, heard: Heard, n_local: int) -> Any:
    waiting = dict(tree.shards_by_report)

    def hear(key: Key, result: Any, *_: Any) -> None:
        if key in waiting:
            heard(waiting.pop(key), _as_report(result))

    with Callback(posttask=hear):
        (_, value), *reports = scheduler(
            dict(tree.graph), tree.wanted, num_workers=n_local, chunksize=1
        )
    for key, report in zip(tree.shards_by_report, reports, strict=True):
        hear(key, report)  # a scheduler need not call back
    return pickle.loads(value)


def _run_on_cluster(client: Any, trees: list[_Tree], heard: Heard) -> Iterator[Any]:
    from distributed import as_completed

    graph = HighLevelGraph.merge(*(tree.graph for tree in trees))
    keys = [tree.wanted for tree in trees]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # it holds a model, and no rows
        waiting = client.get(graph, keys, sync=False, retries=_RETRIES)[::-1]
    try:
        for tree in trees:
            root, *reports = waiting[-1]
            for batch in as_completed(reports, loop=client.loop).batches():
                for future, report in zip(batch, client.gather(batch), strict=True):
                    heard(tree.shards_by_report[future.key], _as_report(report))
            value = pickle.loads(root.result()[1])
            for future in waiting.pop():
                future.release()
            yield value
    finally:
        if waiting and client.status == "running":
            client.cancel([future for futures in waiting for future in futures])


def _as_report(pickled: bytes) -> Report:
    report: Report | Exception = pickle.loads(pickled)
    if isinstance(report, Exception):
        raise report
    return report


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "streamclust").partition(".")[0]
        raise OptionError(
            f"A dask worker cannot import {package}. Install streamclust "
            f"{streamclust.__version__} and what it needs on every worker."
        ) from None
    except KilledWorker as error:
        raise OptionError(
            f"Several dask workers died on the same task, the last at {error.last_worker.address}. "
            "Look at their logs; if they ran out of memory, raise their --memory-limit."
        ) from None
    except CancelledError as error:
        raise OptionError(
            "The dask scheduler was lost, or cancelled the tasks. Check that it is running, and "
            "run the command again."
        ) from error
