"""The ways to name part of an observation, all as text, which a settings file can hold."""

import numbers
from collections.abc import Iterable

from cig_robot.errors import InputError

# A key or a name, an index, a slice, or a tuple of them that is a path.
Selector = str | int | slice | tuple[str | int | slice, ...]
Select = Selector | Iterable[Selector]


def selectors(select: Select) -> tuple[str, ...]:
    """`["goal", 3, ("arm", slice(0, 2))]` gives `("goal", "3", "arm/0:2")`. One alone needs no list."""
    several = select if isinstance(select, Iterable) and not isinstance(select, str) else [select]
    return tuple(map(_text, several))


def _text(selector: object) -> str:
    if isinstance(selector, tuple):
        return "/".join(map(_text, selector))
    if isinstance(selector, slice):
        ends = (selector.start, selector.stop, selector.step)
        return ":".join("" if end is None else _text(end) for end in ends[: 2 if ends[2] is None else 3])
    if isinstance(selector, str | numbers.Integral) and not isinstance(selector, bool):
        return str(selector)
    raise InputError(f"'select' takes keys, names, indices and slices, not {selector!r}.")
