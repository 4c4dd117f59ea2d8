"""Where this run's files lie, and the size and the seed of its generated inputs."""

import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

FEWEST_ROWS = 10_000  # --scale leaves enough rows for the largest k

_run = SimpleNamespace()


class NoPublicDataError(Exception):
    pass


@contextmanager
def opened(data_folder, scale, seed):
    with tempfile.TemporaryDirectory(prefix="streamclust-benchmark-") as folder:
        _run.data_folder, _run.scale, _run.folder = data_folder, scale, Path(folder)
        _run.seed = seed
        yield


@contextmanager
def for_one_row():
    with tempfile.TemporaryDirectory(dir=_run.folder) as folder:
        _run.row_folder = Path(folder)
        yield


def scratch(name):
    """A path that lasts until the present row is measured."""
    return _run.row_folder / name


def shared(name):
    """A path that lasts for the whole run."""
    return _run.folder / name


def public(name):
    """A file of the public data sets. Without them, the present row is skipped."""
    if _run.data_folder is None:
        raise NoPublicDataError
    return _run.data_folder / name


def seed():
    return _run.seed


def scaled(count, least=FEWEST_ROWS):
    return max(int(count * _run.scale), min(count, least))
