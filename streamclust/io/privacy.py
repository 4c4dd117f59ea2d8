"""Let a file that holds rows be no more readable than the most private of its inputs."""

import contextlib
import os
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

_OWNER, _GROUP, _ALL = 0o700, 0o770, 0o777


class Restriction(NamedTuple):
    """What keeps other users from an input."""

    folder: Path | None  # None if it is the file's own mode
    group: int | None  # the group that is let in, if any


Privacy = frozenset[Restriction]
PUBLIC: Privacy = frozenset()
UNSEEN = Path("<unseen>")  # among a source's paths, it stands for files that cannot be named


def privacy_of(paths: Iterable[Path]) -> Privacy:
    """Of those that are files, and of the folders above them. Unseen ones count as private."""
    found: set[Restriction | None] = set()
    folders: set[Path] = set()
    for path in paths:
        if path is UNSEEN:
            found.add(Restriction(None, None))
        with contextlib.suppress(OSError):  # such as a pattern
            if stat.S_ISREG((status := path.stat()).st_mode):
                found.add(_restriction(path, status, stat.S_IRGRP, stat.S_IROTH))
                folders.add(path.resolve().parent if path.is_symlink() else path.parent)
    resolved = {folder.resolve() for folder in folders}
    for folder in resolved.union(*(folder.parents for folder in resolved)):
        with contextlib.suppress(OSError):
            found.add(_restriction(folder, folder.stat(), stat.S_IXGRP, stat.S_IXOTH))
    return frozenset(filter(None, found))


def allowed_mode(path: Path, privacy: Privacy) -> int:
    """The permissions that a new file or folder may have at most."""
    groups = _groups(path, privacy)
    return _ALL if not groups else _GROUP if len(groups) == 1 and None not in groups else _OWNER


def restrict(path: Path, privacy: Privacy, mode: int | None = None) -> None:
    """Give it what is allowed of `mode`, or of its own."""
    status, allowed = path.stat(), allowed_mode(path, privacy)
    if allowed == _GROUP and (group := _groups(path, privacy).pop()) not in (None, status.st_gid):
        try:
            os.chown(path, -1, group or 0)
        except OSError:  # its owner is not in that group
            allowed = _OWNER
    own = stat.S_IMODE(status.st_mode)
    if (wanted := (own if mode is None else mode) & (allowed | stat.S_ISGID)) != own:
        path.chmod(wanted)


def _groups(path: Path, privacy: Privacy) -> set[int | None]:
    """A folder that holds `path` too protects it already."""
    return {group for folder, group in privacy if folder is None or folder not in path.parents}


def _restriction(
    path: Path, status: os.stat_result, by_group: int, by_others: int
) -> Restriction | None:
    if status.st_mode & by_group and status.st_mode & by_others:
        return None
    is_for_group = status.st_mode & by_group and not _has_access_list(path)
    folder = path if stat.S_ISDIR(status.st_mode) else None
    return Restriction(folder, status.st_gid if is_for_group else None)


def _has_access_list(path: Path) -> bool:
    """The group's bits then stand for the most that any named user may do, not for the group."""
    with contextlib.suppress(OSError, AttributeError):  # only Linux has this call
        return "system.posix_acl_access" in os.listxattr(path)
    return False
