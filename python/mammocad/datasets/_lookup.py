"""Resolves the image paths in split files and marks files to cases."""

from collections import defaultdict
from collections.abc import Sequence
from posixpath import splitext

from mammocad._support.errors import InputError
from mammocad.datasets._cases import Case
from mammocad.io import escape_csv_cell

_MAX_PATH_DEPTH = 32


class CaseLookup:
    """Finds a case by its name, by a suffix of its path, or by a longer path that ends in its name.

    The extension may be left off. Paths that differ in a directory never match.
    """

    def __init__(self, cases: Sequence[Case]) -> None:
        self._exact = {
            spelling: case for case in cases for spelling in (escape_csv_cell(case.name), case.name)
        }
        self._by_name: dict[str, set[Case]] = defaultdict(set)
        self._by_suffix: dict[str, set[Case]] = defaultdict(set)
        for case in cases:
            suffixes = _list_suffixes(case.name)
            self._by_name[suffixes[0]].add(case)
            for suffix in suffixes + (_list_suffixes(str(case.path.absolute())) if case.path else []):
                self._by_suffix[suffix].add(case)
                self._by_suffix[splitext(suffix)[0]].add(case)

    def find(self, name: str) -> Case | None:
        """Return the only case that matches ``name``, or ``None``. Several matches are an InputError."""
        if name in self._exact:
            return self._exact[name]
        suffixes = _list_suffixes(name)
        longer = (self._by_name.get(key) for suffix in suffixes for key in (suffix, splitext(suffix)[0]))
        matches = self._by_suffix.get(suffixes[0]) or next(filter(None, longer), set())
        if len(matches) > 1:
            raise InputError(f"{name} could be any of {len(matches)} images; give more of its path")
        return next(iter(matches), None)


def _list_suffixes(path: str) -> list[str]:
    """Return ``a/b/c``, ``b/c`` and ``c`` for ``a/b/c``."""
    parts = [part for part in path.casefold().replace("\\", "/").split("/") if part.strip(".")]
    parts = parts[-_MAX_PATH_DEPTH:] or [""]
    return ["/".join(parts[start:]) for start in range(len(parts))]
