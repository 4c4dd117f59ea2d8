"""Outputs appear whole or not at all, and never in place of an input."""

import atexit
import contextlib
import functools
import glob
import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from streamclust.errors import OutputError
from streamclust.io.formats.readers import format_by_name
from streamclust.io.opening.finding import is_hidden
from streamclust.io.opening.remote import is_url, matches
from streamclust.io.privacy import PUBLIC, Privacy, allowed_mode, privacy_of, restrict
from streamclust.messages.wording import printable, reason

PathLike = str | os.PathLike[str]

_PART_NAME = "labels-{:06}.parquet"
_PART_PATTERN = re.compile(r"labels-[0-9]{6,}\.parquet")


def check_output(path: PathLike, inputs: Iterable[PathLike], as_folder: bool = False) -> None:
    """Refuse, before any work, a path that cannot or must not be written.

    `inputs` are files, folders and patterns, such as a source's `paths`. A folder of labels may be
    replaced as a file may; no other folder that holds anything ever is.
    """
    name = _shown(path)
    if is_url(name):
        raise OutputError(f"Cannot write {name}: outputs must be local files.")
    with reporting_output(name):
        target = real_path(path)
        exists = target.exists()
        is_folder = target.is_dir()
        if is_folder and not _holds_only_labels(target):
            remedy = "Name a new or empty one" if as_folder else "Name a file"
            raise OutputError(f"Cannot write {name}: it is a folder. {remedy}.")
        is_vacant = not any(target.iterdir()) if is_folder else name.endswith("/")
        if is_vacant and not as_folder:
            raise OutputError(f"Cannot write {name}: it is a folder. Name a file.")
        if exists and not (is_folder or target.is_file()):
            raise OutputError(f"Cannot write {name}: it is not an ordinary file.")
        if not target.parent.is_dir():
            raise OutputError(f"Cannot write {name}: its folder does not exist. Create it first.")
        if not os.access(target.parent, os.W_OK) or (exists and not os.access(target, os.W_OK)):
            raise OutputError(f"Cannot write {name}: permission denied.")
        for given in map(Path, inputs):
            _check_apart(name, target, given)


@contextlib.contextmanager
def atomic_output(path: PathLike, privacy: Privacy = PUBLIC) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block ends well and goes if not."""
    target = real_path(path)
    temporary = _beside(target)
    # Ctrl-C can strike after this has yielded, and before the caller's block has begun.
    atexit.register(remove := functools.partial(temporary.unlink, missing_ok=True))
    with reporting_output(_shown(path)):
        try:
            old_mode = stat.S_IMODE(target.stat().st_mode) if target.is_file() else None
            privacy |= privacy_of([target])
            temporary.touch(0o666 & allowed_mode(temporary, privacy), exist_ok=False)
            restrict(temporary, privacy, old_mode)
            yield temporary
            _sync(temporary, os.O_RDWR)
            _put_in_place(temporary, target)
        finally:
            remove()
            atexit.unregister(remove)


@contextlib.contextmanager
def atomic_folder(path: PathLike, privacy: Privacy = PUBLIC) -> Iterator[tuple[Path, list[Path]]]:
    """Yield a folder for drafts of labels, and a list for those that are to be its parts."""
    target = real_path(path)
    temporary = _beside(target)
    drafts, whole = temporary / "drafts", temporary / "whole"
    finished: list[Path] = []
    try:
        with reporting_output(_shown(path)):
            privacy |= privacy_of([target, target / _PART_NAME.format(0)])
            for folder in (temporary, drafts, whole):
                folder.mkdir(allowed_mode(folder, privacy))
                restrict(folder, privacy)
        yield drafts, finished
        with reporting_output(_shown(path)):
            for index, draft in enumerate(finished):
                restrict(draft, privacy)
                draft.rename(whole / _PART_NAME.format(index))
            _put_in_place(whole, target)
    finally:
        with contextlib.suppress(OSError):  # tasks that are still running can add no more files
            drafts.rename(temporary / "abandoned")
        shutil.rmtree(temporary, ignore_errors=True)


@contextlib.contextmanager
def reporting_output(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"Cannot write {name}: {reason(error)}.") from error


def _shown(path: PathLike) -> str:
    return printable(os.fspath(path))


def real_path(path: PathLike) -> Path:
    """So that a link keeps pointing at its file."""
    return Path(os.path.realpath(Path(path).expanduser()))  # `resolve` may raise on a loop of links


def _beside(target: Path) -> Path:
    """A name that is free, and that readers of the folder pass over."""
    return target.with_name(f".{target.name[:40]}.{os.urandom(4).hex()}.tmp")


def _put_in_place(new: Path, target: Path) -> None:
    """Only a file can replace a file in one step. Otherwise the old output first steps aside."""
    is_folder = target.is_dir()
    must_step_aside = _holds_only_labels(target) if is_folder else new.is_dir() and target.exists()
    if must_step_aside:
        old = target.rename(_beside(target))
        try:
            new.rename(target)
        except OSError:
            old.rename(target)
            raise
        (shutil.rmtree if is_folder else os.unlink)(old)
    else:
        new.replace(target)
    with contextlib.suppress(OSError):  # not every system can sync a folder
        _sync(target.parent, os.O_RDONLY)


def _holds_only_labels(folder: Path) -> bool:
    return all(_PART_PATTERN.fullmatch(part.name) and part.is_file() for part in folder.iterdir())


def _check_apart(name: str, target: Path, given: Path) -> None:
    if given.exists() and not given.is_dir():
        if target.exists() and (given.samefile(target) or given.resolve().parent == target):
            raise OutputError(f"{name} is an input, and would be lost. Choose another name.")
    elif _would_read(given, target):
        raise OutputError(
            f"{name} would be read as part of the input {_shown(given)}. Write it elsewhere, or "
            "start its name with an underscore."
        )


def _would_read(given: Path, target: Path) -> bool:
    """Whether the next run on a folder or pattern would take `target` for data."""
    folder = given.resolve()
    if given.is_dir():
        if not target.is_relative_to(folder):
            return False
        relative = target.relative_to(folder).as_posix()
    elif glob.has_magic(str(given)) and matches(list(target.parts), list(folder.parts)):
        relative = target.name
    else:
        return folder == target
    return bool(format_by_name(target.name) or not target.suffix) and not is_hidden(relative)


def _sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
