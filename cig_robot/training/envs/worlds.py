"""What the adapter needs from a group of outside worlds, in NumPy, and how their faults are handled."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from cig_envs.contract import FAULT_KEY, Observation
from cig_envs.nested import leaves, map_leaves
from cig_robot.models.statistics import LARGEST_VALUE
from cig_robot.training.envs.spaces import batchable_action_space, batchable_observation_space

# For each key of `info` that is read: the contract's name for it, and its type.
InfoKeys = Mapping[str, tuple[str, type]]
FLAGS: InfoKeys = {
    "is_success": ("success", bool),
    "success": ("success", bool),
    "noise_time": ("noise_time", bool),
    FAULT_KEY: (FAULT_KEY, bool),
}


class ArrayStep(NamedTuple):
    """The contract's `Step` in arrays. `info` holds only what was reported at this step."""

    obs: Observation
    final_obs: Observation
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    valid: np.ndarray
    info: dict[str, np.ndarray]


class Description(NamedTuple):
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    render_fps: float | None
    control_period: float | None
    time_limit: int | None


class Worlds(ABC):
    """Worlds that restart when their episodes end. Returned arrays are valid until the next call."""

    num_envs: int
    description: Description
    info_keys = FLAGS
    resets_singly = True

    @abstractmethod
    def reset(self, mask: np.ndarray, seed: int | None = None) -> Observation:
        """Restart the masked worlds, world `i` with `seed + i`, and observe all."""

    @abstractmethod
    def step(self, actions: np.ndarray) -> ArrayStep: ...

    @abstractmethod
    def render(self) -> Any: ...

    @abstractmethod
    def close(self) -> None: ...


def describe(
    observation: gym.Space[Any],
    action: gym.Space[Any],
    env: gym.Env[Any, Any] | gym.vector.VectorEnv,
    dt: object,
) -> Description:
    return Description(
        batchable_observation_space(observation),
        batchable_action_space(action),
        env.metadata.get("render_fps"),
        float(dt) if isinstance(dt, Real) else None,
        env.spec.max_episode_steps if env.spec else None,
    )


def clear_non_finite(batch: Observation, num_envs: int) -> np.ndarray:
    """Zero every value that is not finite or is too large to learn from, and return which worlds had one."""
    broken = np.zeros(num_envs, dtype=bool)
    for array in leaves(batch):
        # The sum of squares clears an ordinary array in one call.
        if array.dtype.kind == "f" and not float(np.vdot(array, array)) < LARGEST_VALUE**2:
            finite = np.abs(array.astype(np.float64)) < LARGEST_VALUE
            broken |= ~finite.reshape(num_envs, -1).all(axis=1)
            array[~finite] = 0
    return broken


def void_faults(step: ArrayStep, fault: np.ndarray) -> ArrayStep:
    """End the episodes with a fault, and mark those rows as no transition."""
    if not np.count_nonzero(fault):
        return step
    return step._replace(
        reward=np.where(fault, 0, step.reward),
        terminated=step.terminated & ~fault,
        truncated=step.truncated | fault,
        valid=step.valid & ~fault,
        info={name: np.where(fault, False, value) for name, value in step.info.items()},
    )


def copy_arrays(batch: Observation) -> Observation:
    return map_leaves(np.copy, batch)
