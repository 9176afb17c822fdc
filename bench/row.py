"""The definition of a benchmark row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Call = Callable[[], Any]
Check = Callable[[Any, Any], None]


def check_close(rtol: float = 0, atol: float = 0) -> Check:
    """Return a check that two arrays, or two tuples of arrays, agree."""

    def compare(actual: Any, expected: Any) -> None:
        pairs = zip(actual, expected, strict=True) if isinstance(actual, tuple) else [(actual, expected)]
        for a, b in pairs:
            if not np.array_equal(a, b):
                np.testing.assert_allclose(a, b, rtol=rtol, atol=atol)

    return compare


@dataclass(frozen=True)
class Row:
    """One workload, run by mammocad and by its peers.

    A row is measured before the next is generated, so its calls may close over loop variables.

    Attributes:
        function: The public name, such as ``"morphology.erode"``.
        case: The input and parameters, in a few words.
        data: The main input. Its size says whether the row is small, and copying it is the floor.
        call: mammocad's call.
        peers: The other libraries' calls, of which the fastest is compared. Without any, there is no verdict.
        check: Raises unless a peer's result matches. ``None`` is for a baseline that does different work.
        target: The required speedup, if it differs from the default.
    """

    function: str
    case: str
    data: np.ndarray
    call: Call
    peers: Mapping[str, Call] = field(default_factory=dict)
    check: Check | None = check_close()  # noqa: RUF009
    target: float | None = None
