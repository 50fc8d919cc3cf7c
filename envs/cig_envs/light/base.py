"""What the light environments share: difficulty levels, a solver, and a picture."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TypeVar

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from cig_envs.core import Core

Level = TypeVar("Level")


def level(levels: Mapping[str, Level], difficulty: str) -> Level:
    """The sizes that a difficulty stands for."""
    if difficulty not in levels:
        raise ValueError(f"difficulty must be one of {', '.join(levels)}, not {difficulty!r}")
    return levels[difficulty]


def switch(name: str, value: object) -> bool:
    """`value` as a bool. Text such as "false" is refused, since it would count as true."""
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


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
