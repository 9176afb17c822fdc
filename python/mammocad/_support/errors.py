"""Exceptions, and helpers that format their messages."""

from collections.abc import Sequence


class InputError(ValueError):
    """An input is invalid. The message names the cause and, where there is one, the remedy.

    Attributes:
        code: The cause as a stable lower_snake_case identifier. Branch on it, never on the message.
    """

    def __init__(self, message: str = "", code: str = "invalid_input") -> None:
        super().__init__(message)
        self.code = code  # pickled with the instance's __dict__


def format_names(names: Sequence[str], separator: str = ", ", max_count: int = 10) -> str:
    """Join the first ``max_count`` names and append the number omitted."""
    return separator.join(names[:max_count]) + (
        f"{separator}and {len(names) - max_count} more" if names[max_count:] else ""
    )
