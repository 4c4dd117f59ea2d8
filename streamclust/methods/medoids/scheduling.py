"""Run one job with many arguments as dask tasks, wherever `--scheduler` says."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from streamclust.machine.scheduling import opened

Argument = TypeVar("Argument")
Result = TypeVar("Result")


def check_scheduler(scheduler: Any) -> None:
    """Refuse a scheduler that could not run tasks."""
    with opened(scheduler):
        pass


def map_tasks(
    job: Callable[[Argument], Result], arguments: Sequence[Argument], scheduler: Any, n_local: int
) -> Sequence[Result]:
    """`job(argument)` for each. A cluster's workers get the job, with the data it holds, once.

    A scheduler on this machine runs up to `n_local` tasks at a time.
    """
    import dask  # late, since a model that clara has made does not need it

    with opened(scheduler) as runner:
        if callable(runner):
            shared = dask.delayed(job, traverse=False)
            settings = {"num_workers": n_local, "chunksize": 1}
        else:
            [shared], settings = runner.scatter([job], broadcast=True, hash=False), {}
        tasks = [dask.delayed(operator.call)(shared, argument) for argument in arguments]
        results: Sequence[Result] = dask.compute(*tasks, scheduler=runner, **settings)
        return results
