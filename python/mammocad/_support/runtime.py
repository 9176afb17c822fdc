"""Threads and the instruction set."""

from typing import Any

from mammocad import _core
from mammocad._support import _validate

MAX_THREADS = 1024


def set_num_threads(count: int | None) -> None:
    """Set the number of threads that mammocad may use. Other libraries' OpenMP settings are unchanged.

    Args:
        count: The thread count, which does not affect results. ``None`` restores the default: the minimum of
            OpenMP's setting (``OMP_NUM_THREADS``, threadpoolctl) and the container's CPU quota.

    Raises:
        InputError: ``count`` is not an integer from 1 to 1024.
    """
    _core.set_thread_count(
        0 if count is None else _validate.integer(count, "the thread count", 1, MAX_THREADS)
    )


def get_num_threads() -> int:
    """Return the number of threads that a call from this thread may use.

    Examples:
        >>> get_num_threads() >= 1
        True
    """
    return _core.thread_count()


def build_info() -> dict[str, Any]:
    """Return the active instruction set, those that this CPU supports, and whether OpenMP is built in.

    The environment variable MAMMOCAD_ISA (baseline, avx2 or avx512) caps the choice at import.

    Examples:
        >>> build_info()["instruction_sets"][0]
        'baseline'
    """
    return {
        "instruction_set": _core.instruction_set,
        "instruction_sets": list(_core.instruction_sets),
        "openmp": _core.openmp,
    }
