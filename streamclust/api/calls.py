"""What the calls of the API share."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from streamclust.core.threads import using_affordable_threads
from streamclust.errors import ModelFileError
from streamclust.feedback import Log, logged
from streamclust.io.files import is_file
from streamclust.io.opening.behind import existing_files, files_behind
from streamclust.io.opening.sources import open_source
from streamclust.io.source import Source
from streamclust.model.state import State
from streamclust.options import Options
from streamclust.options.declare import names, parsed

Names = str | Sequence[str] | None
ClusterCount = int | str | Iterable[int] | None  # 8, "2..12", range(2, 13) or "auto"


def column_names(keyword: str, value: Names) -> tuple[str, ...]:
    found: tuple[str, ...] = parsed(keyword, value, names, default=())
    return found


def kept_names(keep: Names, source: Source | None) -> tuple[str, ...]:
    """A star stands for all the source's columns."""
    given = column_names("keep", keep)
    every = source.schema.names if source and "*" in given else ["*"]
    return tuple(dict.fromkeys(own for name in given for own in (every if name == "*" else [name])))


def opened_source(data: Any, options: Options) -> Source:
    """With the paths of all files that it is seen to read, which outputs are checked against."""
    source = open_source(data, options)
    remote = [item.file.path for item in filter(is_file, source.inputs) if item.file.is_remote]
    source.paths += [*files_behind(data), *existing_files(remote)]  # a URL may lead back here
    return source


def finished(state: State, name: str) -> State:
    if state.ingesting:
        raise ModelFileError(f"{name} has an unfinished ingest. Run that again first.")
    return state


def given(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}


@contextlib.contextmanager
def running(options: Options) -> Iterator[Log]:
    with using_affordable_threads(options.n_jobs, options), logged() as log:
        yield log
