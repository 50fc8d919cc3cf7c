"""Choosing channels of an observation: the numbers of its entries, flattened in the space's order."""

import math
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from cig_envs.contract import Observation
from cig_envs.nested import NUMERIC_SPACES, leaves, map_leaves

Numbers = float | Sequence[float]


def columns(space: gym.Space[Any], obs: Observation) -> Tensor:
    """Every channel of a batch, as `[worlds, channels]` in float32."""

    def flatten(leaf: gym.Space[Any], batch: Any) -> Tensor | None:
        return batch.reshape(len(batch), -1).float() if isinstance(leaf, NUMERIC_SPACES) else None

    return torch.cat(list(leaves(map_leaves(flatten, space, obs))), dim=1)


def width(space: gym.Space[Any]) -> int:
    return sum(math.prod(leaf.shape or ()) for leaf in leaves(space) if isinstance(leaf, NUMERIC_SPACES))


def choose(
    space: gym.Space[Any], entry: str | int | None, channels: int | Sequence[int] | None
) -> np.ndarray:
    """Indices into `columns` of `channels`, which count from the start of `entry`, such as `arm.joints`."""
    start = 0
    for name in [] if entry is None else str(entry).split("."):
        parts = _parts(space)
        if name not in parts:
            raise ValueError(f"the observation has no entry {name!r}; it has {', '.join(parts) or 'none'}")
        start += sum(map(width, list(parts.values())[: list(parts).index(name)]))
        space = parts[name]
    available = start + np.arange(width(space))
    if len(available) == 0:
        raise ValueError(f"noise needs numbers to work on, and {space} has none")
    if channels is None:
        return available
    chosen = np.atleast_1d(channels)
    if chosen.dtype.kind != "i" or chosen.ndim != 1 or chosen.min() < 0 or chosen.max() >= len(available):
        raise ValueError(f"channels must be whole numbers from 0 to {len(available) - 1}, not {channels!r}")
    return available[chosen]


def per_channel(name: str, values: Numbers, count: int, minimum: float = -math.inf) -> Tensor:
    """Check an option that takes one number, or one for each of `count` channels."""
    array = np.atleast_1d(values)
    if array.dtype.kind not in "iuf" or array.shape not in ((1,), (count,)) or not np.isfinite(array).all():
        expected = "a number" if count == 1 else f"a number, or one for each of the {count} channels"
        raise ValueError(f"{name} must be {expected}, not {values!r}")
    if array.min() < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {values!r}")
    return torch.tensor(array, dtype=torch.float32).expand(count).clone()


def bounds(space: Any) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest values of a numeric space."""
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape), np.ones(space.shape)
    count = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.asarray(space.start), np.asarray(space.start + count - 1)


def _parts(space: gym.Space[Any]) -> dict[str, gym.Space[Any]]:
    if isinstance(space, spaces.Dict):
        return dict(space.spaces)
    return {str(index): part for index, part in enumerate(space)} if isinstance(space, spaces.Tuple) else {}
