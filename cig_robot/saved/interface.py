"""What a policy sees and does, as plain data, so that using it needs no environment."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from cig_robot.spaces import ObservationColumns


@dataclass(frozen=True)
class Interface:
    """`control_period` and `observation_names` are the environment's own, where it states them."""

    observation_space: spaces.Space[Any]
    action_space: spaces.Space[Any]
    control_period: float | None = None
    observation_names: list[str] | None = None

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> "Interface":
        made = {name: _space(table[name]) for name in ("observation_space", "action_space")}
        return cls(**{**table, **made})

    def to_table(self) -> dict[str, Any]:
        return {
            name: _table(value) if isinstance(value, spaces.Space) else value
            for name, value in vars(self).items()
            if value is not None
        }

    def mismatch(self, other: "Interface") -> str | None:
        """Why a policy made for `other` cannot act here. The bounds of observations mean nothing to it."""
        ours, theirs = (
            ObservationColumns(each.observation_space, torch.device("cpu")) for each in (self, other)
        )
        if ours.size != theirs.size:
            return f"the observation has {ours.size:,} columns, not {theirs.size:,}"
        if ours.value_names() != theirs.value_names():
            return "the observation has other entries, or another order"
        if [image.label for image in ours.images] != [image.label for image in theirs.images]:
            return "other entries of the observation are images"
        if _table(self.action_space) != _table(other.action_space):
            return " ".join(f"the action space is {self.action_space}, not {other.action_space}".split())
        return None


def _table(space: spaces.Space[Any]) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"kind": "Dict", "entries": [{"key": key, **_table(part)} for key, part in space.items()]}
    if isinstance(space, spaces.Tuple):
        return {"kind": "Tuple", "entries": [_table(part) for part in space]}
    array = {"shape": list(space.shape or ()), "dtype": str(space.dtype)}
    if isinstance(space, spaces.Box):
        return {"kind": "Box", **array, "low": _compact(space.low), "high": _compact(space.high)}
    if isinstance(space, spaces.Discrete):
        return {"kind": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiDiscrete):
        return {"kind": "MultiDiscrete", **array, "n": _compact(space.nvec), "start": _compact(space.start)}
    if isinstance(space, spaces.MultiBinary):
        return {"kind": "MultiBinary", **array}
    return {"kind": "Text"}  # The only other kind that a policy accepts, and skips.


def _compact(values: np.ndarray) -> Any:
    """One number stands for an array that holds no other."""
    distinct = np.unique(values)
    return distinct.item() if distinct.size == 1 else values.tolist()


def _space(table: Mapping[str, Any]) -> spaces.Space[Any]:
    def array(name: str) -> np.ndarray:
        return np.full(table["shape"], table[name], dtype=table["dtype"])

    match table["kind"]:
        case "Dict":
            return spaces.Dict([(entry["key"], _space(entry)) for entry in table["entries"]])
        case "Tuple":
            return spaces.Tuple(map(_space, table["entries"]))
        case "Box":
            return spaces.Box(array("low"), array("high"), dtype=table["dtype"])
        case "Discrete":
            return spaces.Discrete(table["n"], start=table["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(array("n"), dtype=table["dtype"], start=array("start"))
        case "MultiBinary":
            shape = table["shape"]
            return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
        case "Text":
            return spaces.Text(max_length=1024)
    raise ValueError(f"no kind of space is called {table['kind']!r}")
