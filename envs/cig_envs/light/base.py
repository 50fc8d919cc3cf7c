"""What the light environments share: a solver and a picture."""

from abc import abstractmethod

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from cig_envs.core import Core


def unit_box(size: int) -> gym.spaces.Box:
    return gym.spaces.Box(-1, 1, (size,), np.float32)


class LightCore(Core):
    """A core that can solve its own layout."""

    @abstractmethod
    def _solve(self) -> Tensor:
        """One action per world that leads on to success."""

    @abstractmethod
    def _draw(self) -> np.ndarray:
        """A picture of the first world."""

    def solver_action(self) -> Tensor:
        """What a script that knows the layout would do next in each world."""
        self._require_layout("solver_action")
        return self._solve()

    def render(self) -> np.ndarray:
        self._require_layout("render")
        return self._draw()

    def _tensor(self, array: np.ndarray) -> Tensor:
        """A layout's array on the device, with real numbers as float32."""
        dtype = torch.float32 if array.dtype.kind == "f" else None
        return torch.as_tensor(np.ascontiguousarray(array), dtype=dtype, device=self.device)
