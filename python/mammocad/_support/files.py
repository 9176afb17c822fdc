"""Directory traversal."""

import os
from collections.abc import Callable, Iterator


def walk_files(
    top: str | os.PathLike[str],
    visited: set[str] | None = None,
    skip: Callable[[str], bool] = lambda path: False,
    on_error: Callable[[str, OSError], object] = lambda path, error: None,
) -> Iterator[str]:
    """Yield the path of each file under ``top`` in sorted order, following symbolic links.

    The ``._NAME`` metadata files that macOS writes to foreign file systems are omitted.

    Args:
        top: The root directory. The results start with it.
        visited: The real paths of directories already traversed, which are skipped. It is updated in place.
        skip: Returns whether to omit a file or directory.
        on_error: Called for each directory that cannot be listed.
    """
    visited = set() if visited is None else visited
    for parent, directories, names in os.walk(
        top, onerror=lambda error: on_error(error.filename, error), followlinks=True
    ):
        if (real_path := os.path.realpath(parent)) in visited:
            directories.clear()
            continue
        visited.add(real_path)
        paths = {name: os.path.join(parent, name) for name in directories + names}  # noqa: PTH118
        selected = {name for name, path in paths.items() if not name.startswith("._") and not skip(path)}
        directories[:] = sorted(selected.intersection(directories))
        yield from (paths[name] for name in sorted(selected.intersection(names)))
