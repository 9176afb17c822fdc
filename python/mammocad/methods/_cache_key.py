"""The cache key by which a batch detects any change to code or weights."""

import ast
import hashlib
import inspect
import os
import pickle
import site
import sys
import sysconfig
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from mammocad import _core

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent.parent


def hash_implementation(implementation: object) -> bytes:
    """Hash the state, code and data files of an object or function, and the package itself.

    Returns random bytes if that is impossible, as for a lambda, so that no result is reused.
    """
    definitions = [implementation] if inspect.isroutine(implementation) else type(implementation).__mro__
    try:
        state = pickle.dumps(implementation)
        modules = [sys.modules[definition.__module__] for definition in definitions]
        sources = [Path(inspect.getfile(modules[0])), *_list_module_files(modules[1:])]
        attributes = getattr(implementation, "__dict__", {}).values()
        paths = _find_dependencies(sources) | set(_resolve_files(attributes, [Path.cwd()]))
        return hashlib.sha256(state + _hash_package() + _hash_files(sorted(paths))).digest()
    except Exception:  # pickling runs user code, which can raise anything
        return os.urandom(16)


@cache
def _hash_package() -> bytes:
    """Hash the package's sources, templates, compiled core and weights."""
    paths = {path for path in _PACKAGE_DIRECTORY.rglob("*.*") if "__pycache__" not in path.parts}
    return _hash_files(sorted(filter(Path.is_file, {*paths, Path(_core.__file__).resolve()})))


def _hash_files(paths: Iterable[Path]) -> bytes:
    """Hash file contents. CRC-32 detects accidental change at several times the speed of SHA-256."""
    digest = hashlib.sha256()
    for path in paths:
        checksum = 0
        with path.open("rb") as file:
            while chunk := file.read(1 << 20):
                checksum = zlib.crc32(chunk, checksum)
            digest.update(f"{path.name} {file.tell()} {checksum}".encode(errors="replace"))
    return digest.digest()


def _find_dependencies(sources: Iterable[Path]) -> set[Path]:
    """Return ``sources``, the user modules that they import, and the files that any of them names."""
    dependencies: set[Path] = set()
    data_files: set[Path] = set()
    pending = list(sources)
    while pending:
        path = pending.pop().resolve()
        if path in dependencies or path.is_relative_to(_PACKAGE_DIRECTORY):
            continue
        dependencies.add(path)
        if path.suffix != ".py":
            continue
        values: list[object] = []
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Constant):
                values.append(node.value)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                pending += _resolve_import(node, path)
        for module in list(sys.modules.values()):
            if inspect.ismodule(module) and vars(module).get("__file__") == str(path):
                values += vars(module).values()  # paths that the module computes on import
        data_files.update(_resolve_files(values, [Path.cwd(), path.parent]))
    return dependencies | data_files


def _resolve_import(node: ast.Import | ast.ImportFrom, importer: Path) -> Iterator[Path]:
    """Yield the files of an import statement without executing it. Installed libraries are left out."""
    names = [alias.name for alias in node.names]
    roots = [Path(entry) for entry in sys.path if not _is_library(Path(entry))]
    if isinstance(node, ast.ImportFrom):
        names = [f"{node.module or ''}.{name}" for name in names]
        roots = [importer.parents[node.level - 1]] if node.level else roots
    for name in names:
        for path in roots:
            for part in filter(None, name.split(".")):
                path /= part
                yield from filter(Path.is_file, [path.with_suffix(".py"), path / "__init__.py"])


def _list_module_files(modules: Iterable[object]) -> list[Path]:
    paths = [Path(name) for module in modules if (name := getattr(module, "__file__", None))]
    return [path for path in paths if not _is_library(path)]


def _is_library(path: Path) -> bool:
    return any(map(path.is_relative_to, [sysconfig.get_path("stdlib"), *site.getsitepackages()]))


def _resolve_files(values: Iterable[object], directories: list[Path]) -> Iterator[Path]:
    """Yield the existing files that the strings and paths among ``values`` name in ``directories``."""
    for value in values:
        for directory in directories if isinstance(value, str | Path) else ():
            with suppress(OSError, ValueError):  # most strings are not paths
                if (path := directory / str(value)).is_file() and path.suffix != ".pyc":
                    yield path.resolve()
