"""Per-thread suppression of the parsers' warnings and log records, which quote header values.

``warnings.filters`` is shared by all threads and belongs to the host, so it is never modified. Instead, a
parser module's reference to ``warnings`` is replaced by a proxy that forwards the calls of other threads.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType
from typing import Any

_is_suppressed = ContextVar("is_suppressed", default=False)


class _WarningsProxy:
    def __getattr__(self, name: str) -> Any:
        return getattr(warnings, name)

    def warn(self, message: Any, category: Any = None, stacklevel: int = 1, **options: Any) -> None:
        if not _is_suppressed.get():
            warnings.warn(message, category, stacklevel=stacklevel + 1, **options)


def intercept_warnings(module: ModuleType) -> None:
    """Make ``suppress_parser_output`` apply to the warnings that ``module`` issues."""
    vars(module)["warnings"] = _WarningsProxy()


@contextmanager
def suppress_parser_output() -> Iterator[None]:
    """Discard the parsers' warnings and log records in this thread."""
    loggers = [logging.getLogger(name) for name in ("pydicom", "imagecodecs")]

    def is_from_other_thread(record: logging.LogRecord) -> bool:
        return not _is_suppressed.get()

    token = _is_suppressed.set(True)
    for logger in loggers:
        logger.addFilter(is_from_other_thread)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(is_from_other_thread)
        _is_suppressed.reset(token)
