"""Checks of an environment's keywords, with errors that name them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar, cast

import numpy as np

Level = TypeVar("Level")
Number = TypeVar("Number", int, float)


def level(levels: Mapping[str, Level], difficulty: str) -> Level:
    """The sizes that a difficulty stands for."""
    if difficulty not in levels:
        raise ValueError(f"difficulty must be one of {', '.join(levels)}, not {difficulty!r}")
    return levels[difficulty]


def switch(name: str, value: object) -> bool:
    """`value` as a bool. Text such as "false" is refused, since it would count as true."""
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def whole_number(name: str, value: object, least: int, most: int | None = None) -> int:
    """`value` as an int, or an error that names the setting."""
    is_whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
    number = int(cast(int, value)) if is_whole else least - 1
    if number < least or (most is not None and number > most):
        allowed = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise ValueError(f"{name} must be a whole number {allowed}, not {value!r}")
    return number


def positive(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise ValueError(f"{name} must be a number above 0, not {value!r}")
    return float(value)


def interval(name: str, value: object, check: Callable[[str, object], Number]) -> tuple[Number, Number]:
    """`[low, high]` with each end checked. One number is both ends."""
    ends = [check(name, end) for end in (value if isinstance(value, list | tuple) else (value, value))]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise ValueError(f"{name} must be one number or [low, high], not {value!r}")
    return ends[0], ends[1]


def known_settings(owner: str, given: Iterable[str], known: Sequence[str]) -> None:
    if unknown := [repr(key) for key in given if key not in known]:
        raise ValueError(f"{owner} has no setting {', '.join(unknown)}; it takes {', '.join(known)}")
