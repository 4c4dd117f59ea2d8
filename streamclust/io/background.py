"""Work that runs ahead of its consumer, in order and with a bounded backlog."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import repeat, takewhile
from typing import Any, TypeVar

from streamclust.kernels.threads import holding_a_core

Item = TypeVar("Item")
Result = TypeVar("Result")

REQUESTS_AT_ONCE = 16  # small ones to a remote store, where each has a delay
_END: Any = object()


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, ahead: int
) -> Generator[Result]:
    """`map` on other threads, `ahead` results in front. `items` is read on the caller's thread.

    Closing the generator waits for the calls that have begun, so no thread outlives it.
    """
    if ahead == 0:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads, thread_name_prefix="streamclust-io")
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(holding_a_core()(function), item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(items: Generator[Item], ahead: int) -> Generator[Item]:
    """Run a generator on a thread of its own, and close it afterwards."""
    # After Ctrl-C in the instant that the thread starts, the pool does not know to wait for it.
    turn = threading.Lock()

    def take(_: None) -> Item:
        with turn:
            return next(items, _END)

    def close() -> None:
        with turn:
            items.close()

    with contextlib.ExitStack() as stack:
        stack.callback(close)
        results = stack.enter_context(contextlib.closing(ordered_map(take, repeat(None), 1, ahead)))
        yield from takewhile(lambda item: item is not _END, results)
