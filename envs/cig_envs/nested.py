"""Observations nested in dicts and tuples, in the forms that Gymnasium and torch hold them.

A text entry has no place in a batch, so `None` stands for it.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

from cig_envs.contract import Observation

NUMERIC_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)

# Checked first, because asking whether something is a Dict or Tuple space is slow.
_PLAIN_LEAVES = (np.ndarray, spaces.Box, torch.Tensor)

# torch can hold these types, but lacks most operations on them.
_WIDER = {np.dtype(np.uint16): np.int32, np.dtype(np.uint32): np.int64, np.dtype(np.uint64): np.float64}


def map_leaves(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Apply `function` to matching leaves. `tree`, a space or an observation, gives the nesting."""
    if isinstance(tree, _PLAIN_LEAVES):
        return function(tree, *others)
    if isinstance(tree, dict | spaces.Dict):
        return {key: map_leaves(function, tree[key], *(other[key] for other in others)) for key in tree}
    if isinstance(tree, tuple | spaces.Tuple):
        return tuple(map_leaves(function, *parts) for parts in zip(tree, *others, strict=True))
    return None if tree is None else function(tree, *others)


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, _PLAIN_LEAVES):
        yield tree
    elif isinstance(tree, dict | spaces.Dict | tuple | spaces.Tuple):
        for part in tree.values() if isinstance(tree, dict | spaces.Dict) else tree:
            yield from leaves(part)
    elif tree is not None:
        yield tree


def to_tensors(obs: Observation, device: torch.device) -> Observation:
    on_cpu = device.type == "cpu"

    def convert(array: np.ndarray) -> torch.Tensor:
        tensor = torch.from_numpy(array.astype(_WIDER.get(array.dtype, array.dtype), order="C"))
        return tensor if on_cpu else tensor.to(device)

    return map_leaves(convert, obs)


def stack(space: gym.Space[Any], observations: Sequence[Any]) -> Observation:
    """Copy single observations into one batch of arrays."""
    return map_leaves(lambda leaf, *rows: _batch_of(leaf, rows), space, *observations)


def copy_batch(space: gym.Space[Any], batch: Any) -> Observation:
    """Copy a vector environment's observations, which its next step may overwrite."""
    return map_leaves(_batch_of, space, batch)


def _batch_of(space: Any, rows: Any) -> np.ndarray | None:
    if not isinstance(space, NUMERIC_SPACES):
        return None
    batch = np.array(rows, dtype=space.dtype)
    if batch.size != len(batch) * math.prod(space.shape or ()):
        raise ValueError(f"an observation has shape {batch.shape[1:]}, but its space is {space}")
    return batch.reshape(len(batch), *space.shape or ())


def set_rows(batch: Observation, rows: np.ndarray, values: Observation) -> None:
    map_leaves(lambda target, source: target.__setitem__(rows, source), batch, values)
