"""Reduce shards on a dask scheduler, in an order that depends on their number alone.

Each run of 256 shards is a tree of tasks, and the client joins those trees' results as they come.
So neither it nor the scheduler holds more for a larger source.
"""

import contextlib
import functools
import operator
import pickle
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

import streamclust
from streamclust.errors import OptionError
from streamclust.io.shards import Shard
from streamclust.io.source import Source
from streamclust.passes.executors.base import FAN_IN
from streamclust.passes.executors.dask.worker import Report, merge_all, work_on

_TREE_SHARDS = FAN_IN**4
_SHARDS_AHEAD = 4  # for each thread of the cluster
_RETRIES = 2

Item = TypeVar("Item")
Key = tuple[str, int]
OnReport = Callable[[Shard, Report], None]


class Reduction(NamedTuple):
    work: Callable[[Source], Any]  # on one shard
    merge: Callable[[Any, Any], Any]  # a result, and that of the shards after it
    task_bytes: int = 0  # the most that either holds


class _Tree(NamedTuple):
    """The tasks for one group of shards."""

    graph: HighLevelGraph
    root: Key
    shards_by_report: dict[Key, Shard]

    @property
    def wanted(self) -> list[Key]:
        return [self.root, *self.shards_by_report]


def run_reductions(
    scheduler: Any,
    name: str,
    reduction: Reduction,
    groups: Sequence[Sequence[Shard]],
    on_report: OnReport,
    n_local: int,
    partitions: Sequence[Delayed] = (),
) -> Generator[Any]:
    """Each group's result, in order. `on_report` is called for each of its shards before that.

    `name` is for dask's dashboard. `scheduler` is an open one,
    and a local one runs `n_local` tasks at a time. The shards of a
    dask collection are one group, and have its `partitions`.
    """
    work = _pickled(work_on, reduction.task_bytes, reduction.work)
    merge = _pickled(merge_all, reduction.task_bytes, reduction.merge)
    build = functools.partial(_tree_of_tasks, name, work, merge, partitions)
    # A collection is one tree, or work that its partitions share would be done for each.
    run_length = len(partitions) or _TREE_SHARDS
    runs_by_group = [_in_runs(group, run_length) for group in groups]
    trees = map(build, chain.from_iterable(runs_by_group))
    if callable(scheduler):
        values = (_run_here(scheduler, tree, on_report, n_local) for tree in trees)
    else:
        values = _run_on_cluster(scheduler, trees, on_report)
    with contextlib.closing(values):
        for runs in runs_by_group:
            yield functools.reduce(reduction.merge, islice(values, len(runs)))


def _in_runs(items: Sequence[Item], length: int) -> list[Sequence[Item]]:
    return [items[start : start + length] for start in range(0, len(items), length)]


def _pickled(task: Callable[..., Any], task_bytes: int, step: Callable[..., Any]) -> bytes:
    """`step` is pickled apart, so that a worker checks its version before it loads that."""
    bound = functools.partial(task, streamclust.__version__, task_bytes, pickle.dumps(step))
    return pickle.dumps(bound)


def _tree_of_tasks(
    name: str, work: bytes, merge: bytes, partitions: Sequence[Delayed], shards: Sequence[Shard]
) -> _Tree:
    token = uuid.uuid4().hex  # files can change, so no result may be used again
    tasks: dict[Key, Any] = {}
    shards_by_report = {}
    level = []
    for index, shard in enumerate(shards):
        key, report = (f"{name}-{token}", index), (f"report-{token}", index)
        rows = [partitions[index].key] if partitions else []
        tasks[key] = (operator.call, (pickle.loads, work), pickle.dumps(shard), *rows)
        tasks[report] = (operator.getitem, key, 0)
        shards_by_report[report] = shard
        level.append(key)
    while len(level) > 1:
        below, level = level, []
        for children in _in_runs(below, FAN_IN):
            if len(children) == 1:
                level += children
            else:
                key = (f"merge-{token}", len(tasks))
                tasks[key] = (operator.call, (pickle.loads, merge), *children)
                level.append(key)
    graph = HighLevelGraph.from_collections(token, tasks, dependencies=list(partitions))
    return _Tree(graph, level[0], shards_by_report)


def _run_here(scheduler: Any, tree: _Tree, on_report: OnReport, n_local: int) -> Any:
    waiting = dict(tree.shards_by_report)

    def on_task(key: Key, result: Any, *_: Any) -> None:
        if key in waiting:
            on_report(waiting.pop(key), _as_report(result))

    with Callback(posttask=on_task):
        (_, value), *reports = scheduler(
            dict(tree.graph), tree.wanted, num_workers=n_local, chunksize=1
        )
    for key, report in zip(tree.shards_by_report, reports, strict=True):
        on_task(key, report)  # a scheduler need not call back
    return pickle.loads(value)


def _run_on_cluster(client: Any, trees: Iterator[_Tree], on_report: OnReport) -> Generator[Any]:
    """Only enough trees to keep the workers busy are submitted at a time."""
    from distributed import as_completed

    running: deque[tuple[_Tree, list[Any]]] = deque()
    room = _TREE_SHARDS + max(_TREE_SHARDS, _SHARDS_AHEAD * sum(client.nthreads().values()))
    try:
        with _explained():
            while True:
                while room > 0 and (tree := next(trees, None)):
                    running.append((tree, _submit(client, tree)))
                    room -= len(tree.shards_by_report)
                if not running:
                    return
                tree, (root, *reports) = running[0]
                for batch in as_completed(reports, loop=client.loop).batches():
                    for future, report in zip(batch, client.gather(batch), strict=True):
                        on_report(tree.shards_by_report[future.key], _as_report(report))
                value = pickle.loads(root.result()[1])
                for future in running.popleft()[1]:
                    future.release()
                room += len(reports)
                yield value
    finally:
        if running and client.status == "running":
            client.cancel([future for _, futures in running for future in futures])


def _submit(client: Any, tree: _Tree) -> list[Any]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # it holds a model, and no rows
        return list(
            client.get(tree.graph, tree.wanted, sync=False, retries=_RETRIES, fifo_timeout=0)
        )


def _as_report(pickled: bytes) -> Report:
    report: Report | Exception = pickle.loads(pickled)
    if isinstance(report, Exception):
        raise report
    return report


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    from distributed import KilledWorker

    try:
        yield
    except ModuleNotFoundError as error:
        raise OptionError(
            f"A dask worker cannot import {error.name or 'streamclust'}. Every worker needs the "
            f"same version as this machine: streamclust {streamclust.__version__}."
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
