"""A method's typed options, from a dataclass, a dict or ``NAME=VALUE`` text."""

import dataclasses
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, TypeVar, get_type_hints

import numpy as np

from mammocad._support.errors import InputError

Options = TypeVar("Options")

_get_type_hints = cache(get_type_hints)


@dataclasses.dataclass(frozen=True)
class NoOptions:
    """The options of a method that has none."""


def build(options_type: type[Options], provided: Any, defaults: Mapping[str, Any]) -> Options:
    """Options from ``provided``, then ``defaults``, then the dataclass's defaults."""
    if isinstance(provided, options_type):
        return provided
    fields = dataclasses.fields(options_type)  # type: ignore[arg-type]
    unchanged = {f.name: list(f.default) if isinstance(f.default, tuple) else f.default for f in fields}
    # Omitting the stored values that equal the defaults avoids importing pydantic for a shipped model.
    values = {
        name: v for name, v in defaults.items() if name not in unchanged or repr(v) != repr(unchanged[name])
    }
    values |= as_dict(provided)
    for name, value in values.items():
        if name not in unchanged:
            raise InputError(f"there is no option {name!r}; this method has {', '.join(unchanged) or 'none'}")
        values[name] = _coerce_option(name, value, _get_type_hints(options_type)[name])  # type: ignore[arg-type]
    return options_type(**values)


def check_trained_with(options: Any, trained: Mapping[str, Any]) -> None:
    """Reject a change to an option with ``metadata={"training": True}``: the model would not fit it."""
    fixed = [field.name for field in dataclasses.fields(options) if field.metadata.get("training")]
    original = build(type(options), None, trained) if fixed and trained else options
    for name in fixed:
        if getattr(options, name) != getattr(original, name):
            raise InputError(
                f"the model was trained with {name}={getattr(original, name)}; "
                f"to use {getattr(options, name)}, train a model with it"
            )


def as_dict(options: Any) -> dict[str, Any]:
    """The names and values in any form of options."""
    if options is None:
        return {}
    if dataclasses.is_dataclass(options) and not isinstance(options, type):
        return {name: getattr(options, name) for name in _list_field_names(type(options))}
    if isinstance(options, Mapping):
        return dict(options)
    values = {}
    for text in options if isinstance(options, Iterable) and not isinstance(options, str) else [options]:
        name, equals, value = str(text).partition("=")
        if not equals:
            raise InputError(f"an option is written NAME=VALUE, not {text!r}")
        values[name.strip().replace("-", "_")] = value.strip()
    return values


@cache
def _list_field_names(options_type: type) -> list[str]:
    return [field.name for field in dataclasses.fields(options_type)]


def _coerce_option(name: str, value: Any, annotation: Any) -> Any:
    from pydantic import ConfigDict, TypeAdapter, ValidationError

    config = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
    adapter: TypeAdapter[tuple[Any]] = TypeAdapter(tuple[annotation], config=config)
    errors = []
    for candidate in _list_interpretations(value):
        try:
            (result,) = adapter.validate_python([candidate])
        except ValidationError as error:
            errors.append(error.errors()[0])
        else:
            if isinstance(value, bool) and type(result) in (int, float):
                raise InputError(f"option {name} cannot be {value!r}: input should be a number")
            return result
    error_details = errors[-1 if errors[0]["type"] == "tuple_type" else 0]
    raise InputError(f"option {name} cannot be {value!r}: {error_details['msg'].lower()}")


def _list_interpretations(value: Any) -> list[Any]:
    """Return the values that ``value`` may stand for, in order of precedence."""
    if not isinstance(value, str):
        plain = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        return [plain, value, [plain] if np.isscalar(plain) else plain]
    items = [item.strip() for item in value.strip("()[]").split(",") if item.strip()]
    return [*([None] if value.lower() == "none" else []), value, value.lower(), value.upper(), items]
