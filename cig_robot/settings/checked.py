"""Settings that check their own types and ranges, wherever their values come from."""

import dataclasses
import functools
import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, get_args, get_origin, get_type_hints

from cig_robot.errors import InputError, suggestion


@dataclass(frozen=True)
class Range:
    """Both ends are allowed."""

    low: float
    high: float = math.inf

    def __str__(self) -> str:
        return f"at least {self.low:,}" if self.high == math.inf else f"from {self.low:,} to {self.high:,}"


Share = Annotated[float, Range(0, 1)]
Weight = Annotated[float, Range(0)]
Positive = Annotated[float, Range(1e-12)]
Discount = Annotated[float, Range(0, 0.99999)]
Width = Annotated[int, Range(1, 4096)]
Rows = Annotated[int, Range(1, 2**24)]


@dataclass(frozen=True, kw_only=True)
class Checked:
    def __post_init__(self) -> None:
        for name, kind in _field_types(type(self)).items():
            object.__setattr__(self, name, _convert(name, getattr(self, name), kind))

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A copy with some values replaced. A table changes only the entries that it names."""
        kinds = _field_types(type(self))
        merged = {}
        for name, value in changes.items():
            if name not in kinds:
                raise InputError(f"Unknown setting '{name}'. {suggestion(name, kinds)}")
            current = getattr(self, name)
            if isinstance(value, Mapping) and isinstance(current, Checked):
                try:
                    value = current.changed(value)
                except InputError as error:
                    raise InputError(f"In [{name}]: {error}") from None
            elif isinstance(value, Mapping) and isinstance(current, dict):
                value = {**current, **value}
            merged[name] = value
        return dataclasses.replace(self, **merged)


_field_types: Callable[[type], dict[str, Any]] = functools.cache(
    functools.partial(get_type_hints, include_extras=True)
)


def _convert(name: str, value: Any, kind: Any) -> Any:
    """`value` as the plain Python type that `kind` describes."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        value, allowed = _convert(name, value, arguments[0]), arguments[1]
        if not allowed.low <= value <= allowed.high:
            raise InputError(f"'{name}' must be {allowed}, not {value}.")
        return value
    if origin is Literal:
        if value not in arguments:
            raise InputError(f"Unknown {name} {value!r}. {suggestion(str(value), arguments)}")
        return value
    if origin is tuple and isinstance(value, list | tuple):
        return tuple(_convert(name, entry, arguments[0]) for entry in value)
    if kind in (int, float):
        finite = isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)
        if finite and (kind is float or value % 1 == 0):
            return kind(value)
    elif isinstance(value, origin or kind):
        return value
    wanted = {
        int: "a whole number",
        float: "a finite number",
        bool: "true or false",
        str: "text",
        tuple: "a list",
    }
    raise InputError(f"'{name}' must be {wanted.get(origin or kind, 'a table')}, not {value!r}.")
