"""Keep two writers of one model apart."""

import contextlib
import glob
from collections.abc import Iterable, Iterator
from pathlib import Path

from streamclust.feedback import listener
from streamclust.io.outputs import PathLike, real_path, reporting_output
from streamclust.model.guards import check_model_output


@contextlib.contextmanager
def locked(path: PathLike) -> Iterator[None]:
    """Wait for the model's lock. The system frees it if its holder dies."""
    import filelock

    target = real_path(path)
    lock = filelock.FileLock(_lock_path(path), is_singleton=True)  # which its holder may take again
    listener().advance("Waiting for the model")
    with reporting_output(f"the lock of {path}"):
        lock.acquire()
    try:
        for leftover in target.parent.glob(f".{glob.escape(target.name)}.????????.tmp"):
            leftover.unlink()  # by a writer that was killed
        yield
    finally:
        lock.release()


def locked_if_shared(path: PathLike) -> contextlib.AbstractContextManager[None]:
    """The lock, if an ingest has made one. Other models get no lock file beside them."""
    return locked(path) if _lock_path(path).exists() else contextlib.nullcontext()


@contextlib.contextmanager
def writing_model(path: PathLike | None, made_from: Iterable[PathLike]) -> Iterator[None]:
    """Check an output. If it is also read, hold its lock, so that no ingest between is lost."""
    if path is None:
        yield
        return
    check_model_output(path)
    is_in_place = real_path(path) in map(real_path, made_from)
    with locked(path) if is_in_place else contextlib.nullcontext():
        yield


def _lock_path(path: PathLike) -> Path:
    target = real_path(path)
    return target.with_name(f".{target.name}.lock")
