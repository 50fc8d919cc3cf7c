"""Which of an outside environment's spaces can be batched."""

from typing import Any

import gymnasium as gym
from gymnasium import spaces

from cig_envs.nested import NUMERIC_SPACES


def batchable_observation_space(space: gym.Space[Any], name: str = "observation") -> gym.Space[Any]:
    """The same space, with every kind of text as `Text`."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict(
            [(key, batchable_observation_space(part, f"{name}[{key!r}]")) for key, part in space.items()]
        )
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(
            batchable_observation_space(part, f"{name}[{index}]") for index, part in enumerate(space)
        )
    if isinstance(space, (*NUMERIC_SPACES, spaces.Text)):
        return space
    # MiniGrid's MissionSpace is a space of strings that does not derive from Text.
    if space.dtype is not None and space.dtype.kind == "U":
        return spaces.Text(max_length=1024)
    raise ValueError(
        f"{name} is a {type(space).__name__} space, which cannot be batched.\n"
        "Wrap the environment to give Box, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple."
    )


def batchable_action_space(space: gym.Space[Any]) -> gym.Space[Any]:
    if not isinstance(space, NUMERIC_SPACES):
        raise ValueError(
            f"the action space is a {type(space).__name__}, which is not supported.\n"
            "Wrap the environment to take Box, Discrete, MultiDiscrete or MultiBinary actions."
        )
    return space
