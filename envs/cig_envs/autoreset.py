"""Where actions led, in each of the ways that a Gymnasium vector environment restarts its worlds."""

from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from cig_envs.contract import Observation
from cig_envs.nested import copy_batch, set_rows, stack


def autoreset_mode(env: VectorEnv) -> AutoresetMode:
    # Gymnasium 1.2 writes the mode into metadata that a whole class shares, so the attribute comes first.
    stated = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(env.unwrapped, "autoreset_mode", stated))


def protect_final_obs(env: VectorEnv) -> None:
    """Gymnasium keeps `final_obs` uncopied while it resets, and a world may reuse that array."""
    base = env.unwrapped
    if isinstance(base, SyncVectorEnv) and autoreset_mode(env) == AutoresetMode.SAME_STEP:
        base.envs = [gym.wrappers.TransformObservation(world, deepcopy, None) for world in base.envs]


def reached(
    space: gym.Space[Any], mode: AutoresetMode, obs: Any, ended: np.ndarray, info: dict[str, Any]
) -> Observation:
    """A copy of a step's observations, from before any restart within the step."""
    batch = copy_batch(space, obs)
    if mode == AutoresetMode.SAME_STEP and ended.any():
        if "final_obs" not in info:
            raise ValueError("a vector environment with same-step autoreset must give info['final_obs']")
        set_rows(batch, ended, stack(space, [info["final_obs"][world] for world in ended.nonzero()[0]]))
    return batch
