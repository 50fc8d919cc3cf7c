"""Checks of an environment's keywords, with errors that name them."""

from collections.abc import Mapping
from typing import TypeVar, cast

import numpy as np

Level = TypeVar("Level")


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
