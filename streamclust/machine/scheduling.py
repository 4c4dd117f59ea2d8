"""Open the dask scheduler that `--scheduler` names. Importing this file does not import dask."""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from streamclust.errors import OptionError
from streamclust.messages.message import Message
from streamclust.messages.redaction import redact_quoted

_TIMEOUT = 10  # seconds for a scheduler to answer, and to have a worker

# The address that is open, and its client.
_connection: ContextVar[tuple[Any, Any] | None] = ContextVar("connection", default=None)


@contextlib.contextmanager
def opened(scheduler: Any) -> Iterator[Any]:
    """The function of a local scheduler, or a client that has a worker.

    Inside the block, the same address opens as the same client.
    """
    from dask.base import named_schedulers

    if scheduler is None:
        scheduler = _default_scheduler()
    name = scheduler.lower() if isinstance(scheduler, str) else ""
    if name in ("distributed", "dask.distributed"):
        scheduler = active_client()
        if scheduler is None:
            raise OptionError("No dask client is active. Start one, or give a scheduler's address.")
    if name in named_schedulers or callable(scheduler):
        yield named_schedulers.get(name, scheduler)
    elif hasattr(scheduler, "scatter"):
        yield _with_worker(scheduler)
    elif (connection := _connection.get()) and connection[0] == scheduler:
        yield connection[1]
    elif ":" in name or hasattr(scheduler, "scheduler_address"):
        with _connected(scheduler) as client:
            yield _with_worker(client)
    else:
        raise OptionError(
            f"{scheduler!r} is not a dask scheduler. Give threads, processes, synchronous, an "
            "address such as tcp://host:8786, or in Python a Client."
        )


def active_client() -> Any:
    # Importing distributed is slow, and no client exists until someone has.
    if "distributed" in sys.modules and this_worker() is None:
        with contextlib.suppress(ValueError):
            client = sys.modules["distributed"].default_client()
            return None if client.asynchronous else client
    return None


def this_worker() -> Any:
    """The cluster's worker whose task is calling, or None."""
    if "distributed" in sys.modules:
        with contextlib.suppress(ValueError):
            return sys.modules["distributed"].get_worker()
    return None


def worker_name() -> str:
    """The subject of a task's message."""
    worker = this_worker()
    return "A task" if worker is None else f"The dask worker at {worker.address}"


def _default_scheduler() -> Any:
    import dask

    if this_worker() is not None:
        return "synchronous"  # a task that waits for tasks can stall the cluster
    return dask.config.get("scheduler", None) or active_client() or "threads"


@contextlib.contextmanager
def _connected(address: Any) -> Iterator[Any]:
    if isinstance(address, str) and "@" in address:  # dask would look it all up as a host's name
        raise OptionError("A dask scheduler's address takes no user or password. Leave them out.")
    try:
        distributed = importlib.import_module("distributed")
    except ImportError:
        raise OptionError(
            "A scheduler's address needs another package. Install it: pip install distributed"
        ) from None
    try:
        client = distributed.Client(address, timeout=_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        failure = redact_quoted(f"The dask scheduler at {address} cannot be reached ({error}).")
        raise OptionError(
            Message(
                "{failure} Check that it is running there, or leave {--scheduler} out to use this "
                "machine.",
                failure=failure,
            )
        ) from None
    token = _connection.set((address, client))
    try:
        yield client
    finally:
        _connection.reset(token)
        client.close()


def _with_worker(client: Any) -> Any:
    if client.status != "running":
        raise OptionError(f"The dask client is {client.status}. Pass one that is running.")
    try:
        client.wait_for_workers(1, timeout=_TIMEOUT)
    except TimeoutError:
        raise OptionError(
            Message(
                "The dask scheduler at {address} has no workers. Start one with `dask worker`, or "
                "leave {--scheduler} out to use this machine.",
                address=client.scheduler.address,
            )
        ) from None
    return client
