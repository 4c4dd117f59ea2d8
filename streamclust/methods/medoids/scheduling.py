"""Run one job with many arguments as dask tasks, wherever `--scheduler` says."""

import contextlib
import importlib
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import dask
from dask.base import named_schedulers

from streamclust.errors import OptionError

Argument = TypeVar("Argument")
Result = TypeVar("Result")

_TIMEOUT = 10  # seconds for a scheduler to answer, and to have a worker


def check_scheduler(scheduler: Any) -> None:
    """Refuse a scheduler that could not run tasks."""
    with _opened(scheduler):
        pass


def map_tasks(
    job: Callable[[Argument], Result], arguments: Sequence[Argument], scheduler: Any, n_local: int
) -> Sequence[Result]:
    """`job(argument)` for each. A cluster's workers get the job, with the data it holds, once.

    A scheduler on this machine runs up to `n_local` tasks at a time.
    """
    with _opened(scheduler) as opened:
        if callable(opened):
            shared = dask.delayed(job, traverse=False)
            settings = {"num_workers": n_local, "chunksize": 1}
        else:
            [shared], settings = opened.scatter([job], broadcast=True, hash=False), {}
        tasks = [dask.delayed(operator.call)(shared, argument) for argument in arguments]
        results: Sequence[Result] = dask.compute(*tasks, scheduler=opened, **settings)
        return results


@contextlib.contextmanager
def _opened(scheduler: Any) -> Iterator[Any]:
    """The function of a local scheduler, or a client that has a worker."""
    if scheduler is None:
        scheduler = dask.config.get("scheduler", None) or _active_client() or "threads"
    name = scheduler.lower() if isinstance(scheduler, str) else ""
    if name in ("distributed", "dask.distributed"):
        scheduler = _active_client()
        if scheduler is None:
            raise OptionError("No dask client is active. Start one, or give a scheduler's address.")
    if name in named_schedulers or callable(scheduler):
        yield named_schedulers.get(name, scheduler)
    elif hasattr(scheduler, "scatter"):
        yield _with_worker(scheduler)
    elif ":" in name or hasattr(scheduler, "scheduler_address"):
        with _connect(scheduler) as client:
            yield _with_worker(client)
    else:
        raise OptionError(
            f"{scheduler!r} is not a dask scheduler. Give threads, processes, synchronous, an "
            "address such as tcp://host:8786, or in Python a Client."
        )


def _active_client() -> Any:
    # Importing distributed is slow, and no client exists until someone has.
    if "distributed" in sys.modules:
        with contextlib.suppress(ValueError):
            return sys.modules["distributed"].get_client()
    return None


def _connect(address: Any) -> Any:
    try:
        distributed = importlib.import_module("distributed")
    except ImportError:
        raise OptionError(
            "A scheduler's address needs another package. Install it: pip install distributed"
        ) from None
    try:
        return distributed.Client(address, timeout=_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OptionError(
            f"The dask scheduler at {address} cannot be reached ({error}). Check that it is "
            "running there, or leave --scheduler out to use this machine."
        ) from None


def _with_worker(client: Any) -> Any:
    if client.status != "running":
        raise OptionError(f"The dask client is {client.status}. Pass one that is running.")
    try:
        client.wait_for_workers(1, timeout=_TIMEOUT)
    except TimeoutError:
        raise OptionError(
            f"The dask scheduler at {client.scheduler.address} has no workers. Start one with "
            "`dask worker`, or leave --scheduler out to use this machine."
        ) from None
    return client
