"""File modes that make an output no more readable than its inputs."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_OWNER, _GROUP, _OTHERS = 0o600, 0o060, 0o006


def compute_permissions(location: str, output_directory: Path, status: os.stat_result | None = None) -> int:
    """Return the mode, before the umask, of an output made from the input at ``location``.

    The input's directories count too, except those that also contain ``output_directory``.
    """
    group_id = os.getegid() if hasattr(os, "getegid") else 0
    with suppress(OSError):
        if (directory_status := output_directory.stat()).st_mode & stat.S_ISGID:
            group_id = directory_status.st_gid
    path, permissions = Path(os.path.realpath(location)), _OWNER | _GROUP | _OTHERS
    with suppress(OSError):
        permissions = _convert_mode(status or path.stat(), stat.S_IROTH, group_id)
    for parent in path.parents:
        if output_directory.is_relative_to(parent):
            break
        with suppress(OSError):
            permissions &= _convert_mode(parent.stat(), stat.S_IXOTH, group_id)
    return permissions


def intersect_permissions(paths: Iterable[Path]) -> int:
    """Return the mode of an output that is made from the outputs at ``paths``."""
    permissions = 0o666
    for path in paths:
        permissions &= path.stat().st_mode
    return permissions | _OWNER


def _convert_mode(status: os.stat_result, others_bit: int, group_id: int) -> int:
    """Return the mode that admits only users whom ``status`` grants the access of ``others_bit``."""
    if not status.st_mode & others_bit << 3:
        return _OWNER
    if status.st_mode & others_bit:
        return _OWNER | _GROUP | _OTHERS
    return _OWNER | _GROUP if status.st_gid == group_id else _OWNER
