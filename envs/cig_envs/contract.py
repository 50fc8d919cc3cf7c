"""What a trainer needs from an environment: many worlds, fixed shapes, tensors in and out."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from cig_envs.coverage import Coverage

# A tensor, or dicts and tuples of them nested like the observation space. Worlds come first.
Observation = Any
# Gymnasium has no `valid`, so its shells set this key of `info` on a step that is no real transition.
FAULT_KEY = "faulty_step"


class Step(NamedTuple):
    """One step of every world. The tensors are the caller's: later steps do not overwrite them.

    A world whose episode ends restarts within the step: `final_obs` is where the action led, and
    `obs` is what to act on next. Elsewhere the two are equal. A row that is not `valid` is no real
    transition, and belongs in no loss or statistic.

    `info` has the same keys at every step, each with one value per world:

    - `success`: the task is solved now. Trainers read it at an episode's last step.
    - `penalty`: the part of `reward` that still applies when the task is hidden from the learner.
    - any other key is a flag that trainers report as a share of steps, such as `noise_time`.
    """

    obs: Observation
    final_obs: Observation
    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    valid: Tensor
    info: dict[str, Tensor]


class BatchedEnv(ABC):
    """`num_envs` worlds that step together. The spaces describe a single world."""

    num_envs: int
    device: torch.device
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    render_fps: float = 10
    # Seconds from one action to the next, and a name for each channel of a flat observation.
    control_period: float | None = None
    observation_names: list[str] | None = None
    coverage: Coverage | None = None
    # Otherwise `load_state_dict` starts new episodes.
    saves_episodes = True
    # Otherwise `reset` takes no mask that leaves a world out.
    resets_singly = True

    @abstractmethod
    def reset(self, mask: Tensor | None = None, *, seed: int | None = None, stream: int = 0) -> Observation:
        """Start new episodes where `mask` is true, or everywhere, and observe every world.

        A `seed` generates the layout, forgets coverage and restarts every world. Copies that share
        a seed but not a `stream` have the same layout and different episodes.
        """

    @abstractmethod
    def step(self, action: Tensor) -> Step:
        """Apply one action per world, in the action space's own units."""

    @abstractmethod
    def render(self) -> np.ndarray:
        """Draw the first world as a `[height, width, 3]` image of bytes."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """Copy the state, as tensors and Python scalars."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> Observation:
        """Restore a saved state, and return the observations to act on next."""

    def stagger(self) -> Tensor:
        """Cut the running episodes to different lengths, so that any rollout holds all their stages.

        Returns which were cut. Not every environment can cut any.
        """
        return torch.zeros(self.num_envs, dtype=torch.bool, device=self.device)

    def close(self) -> None:  # noqa: B027 (most environments hold nothing to release)
        """Release workers and renderers."""
