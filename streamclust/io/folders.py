"""Labels as a folder of Parquet files, which appears whole or not at all."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from streamclust.io.outputs import PART_NAME, PathLike, beside, put_in_place, reporting_output
from streamclust.wording import printable


@contextlib.contextmanager
def atomic_folder(path: PathLike) -> Iterator[tuple[Path, list[Path]]]:
    """Yield a folder for drafts, and a list for those that are to be its parts, in order."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    temporary = beside(target)
    drafts, whole = temporary / "drafts", temporary / "whole"
    finished: list[Path] = []
    name = printable(os.fspath(path))
    try:
        with reporting_output(name):
            drafts.mkdir(parents=True)
            whole.mkdir()
        yield drafts, finished
        with reporting_output(name):
            for place, draft in enumerate(finished):
                draft.rename(whole / PART_NAME.format(place))
            put_in_place(whole, target)
    finally:
        with contextlib.suppress(OSError):  # tasks that are still running can add no more files
            drafts.rename(temporary / "abandoned")
        shutil.rmtree(temporary, ignore_errors=True)
