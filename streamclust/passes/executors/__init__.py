"""An executor runs passes over a source: on this machine, or shard by shard on dask."""

import contextlib
from collections.abc import Iterator

from streamclust.io.source import Source
from streamclust.options import Options
from streamclust.passes.executors.base import Executor
from streamclust.passes.executors.local import LocalExecutor


@contextlib.contextmanager
def executor_for(source: Source, options: Options) -> Iterator[Executor]:
    """Inside the block, a dask scheduler stays connected."""
    if not source.is_sharded:
        yield LocalExecutor(source)
        return
    from streamclust.passes.executors.dask.executor import DaskExecutor

    with source.connected():
        yield DaskExecutor(source, options)
