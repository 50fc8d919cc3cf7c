"""Which numbers of an observation `select` names."""

import re
from collections.abc import Sequence

import numpy as np

from cig_robot.errors import InputError, nearest
from cig_robot.settings.selectors import Select, selectors
from cig_robot.spaces import ObservationColumns

_INDICES = re.compile(r"-?\d+|(-?\d+)?(:(-?\d+)?){1,2}")
_LISTED_NAMES = 24


def selected_values(select: Select, columns: ObservationColumns, names: Sequence[str] | None) -> np.ndarray:
    """A flag for each number, in the order of `value_names`. `names` are the environment's own for them."""
    places = _places(columns, names)
    chosen = np.zeros(columns.count, dtype=bool)
    for selector in selectors(select):
        chosen[_find(selector, places, columns.count)] = True
    if not chosen.any():
        raise InputError("'select' is empty. Leave it out to be curious about the whole observation.")
    return chosen


def _places(columns: ObservationColumns, names: Sequence[str] | None) -> list[tuple[str, range]]:
    """Each path and name, with the numbers that it stands for."""
    if names is not None and len(names) != columns.count:
        raise InputError(f"There are {len(names):,} observation_names for {columns.count:,} numbers.")
    places = [(name, range(index, index + 1)) for index, name in enumerate(names or ())]
    start = 0
    for path, array in columns.arrays.items():
        if path:
            places.append(("/".join(map(str, path)), range(start, start + array.count)))
        start += array.count
    return places


def _find(selector: str, places: list[tuple[str, range]], count: int) -> list[int]:
    if found := _named(selector, places):
        return found
    owner, _, indices = selector.rpartition("/")
    if not _INDICES.fullmatch(indices):
        raise _unknown(selector, places, count)
    among = _named(owner, places) if owner else list(range(count))
    if not among:
        raise _unknown(owner, places, count)
    ends = [int(end) if end else None for end in indices.split(":")]
    try:
        found = among[slice(*ends)] if ":" in indices else [among[int(indices)]]
    except (IndexError, ValueError):  # The second is for a step of 0.
        found = []
    if not found:
        whole = f"'{owner}'" if owner else "the observation"
        raise InputError(f"'{selector}' selects nothing: {whole} has indices 0 to {len(among) - 1}.")
    return found


def _named(pattern: str, places: list[tuple[str, range]]) -> list[int]:
    """A name also stands for those under it. Brackets are plain, since names such as `qpos[0]` hold them."""
    wild = re.escape(pattern).replace(r"\*", ".*").replace(r"\?", ".")
    matcher = re.compile(wild + r"($|[/.\[])")
    return sorted({index for name, indices in places if matcher.match(name) for index in indices})


def _unknown(selector: str, places: list[tuple[str, range]], count: int) -> InputError:
    if not places:
        remedy = f"Its numbers have no names, so use indices from 0 to {count - 1}, or a slice such as 0:2."
    else:
        names = [name for name, _ in places]
        groups = list(dict.fromkeys(re.split(r"[.\[]", name)[0] for name in names))
        listed = ", ".join(groups[:_LISTED_NAMES]) + (", …" if len(groups) > _LISTED_NAMES else ".")
        remedy = nearest(selector, [*groups, *names]) or f"Choose from: {listed}"
    return InputError(f"Cannot select '{selector}': nothing in the observation has that name. {remedy}")
