"""Environments with few enough states to list: a step is a look-up in tables built from the seed."""

from abc import abstractmethod
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from cig_envs.core import Outcome
from cig_envs.light.base import LightCore, unit_box


class Tables(NamedTuple):
    """A whole layout. A state is a flat index into the coverage grid, which has `shape`."""

    shape: tuple[int, ...]
    start: int
    successor: np.ndarray  # [states, actions]
    observation: np.ndarray  # [states, channels]
    solved: np.ndarray  # [states]; arriving pays 1 and ends the episode
    noisy: np.ndarray | None = None  # [states]; reported as `noise_time`


def steps_from(start: int, successor: np.ndarray, ends: np.ndarray | None = None) -> np.ndarray:
    """The fewest steps to each state without passing through one that `ends`; -1 if there is no way."""
    steps = np.full(len(successor), -1)
    frontier, depth = np.array([start]), 0
    while frontier.size:
        steps[frontier] = depth
        reached = np.unique(successor[frontier if ends is None else frontier[~ends[frontier]]])
        frontier, depth = reached[steps[reached] < 0], depth + 1
    return steps


def shortest_way(tables: Tables) -> np.ndarray:
    """For each state, the first action of a shortest way to a solved one."""
    remaining = np.where(tables.solved, 0, np.inf)
    while True:
        after_action = remaining[tables.successor]
        improved = np.minimum(remaining, 1 + after_action.min(axis=1))
        if np.array_equal(improved, remaining):
            return after_action.argmin(axis=1)
        remaining = improved


class TabularCore(LightCore):
    """A subclass builds its `Tables` and draws its picture; everything else follows from them."""

    tables: Tables

    def __init__(
        self,
        num_envs: int,
        device: torch.device | str,
        max_episode_steps: int,
        *,
        channels: int,
        actions: int,
    ) -> None:
        super().__init__(num_envs, device, max_episode_steps)
        self.observation_space = unit_box(channels)
        self.action_space = gym.spaces.Discrete(actions)
        self.state = torch.zeros(num_envs, dtype=torch.int64, device=self.device)

    @abstractmethod
    def _tabulate(self, rng: np.random.Generator) -> Tables:
        """Generate a layout."""

    def _generate(self, rng: np.random.Generator) -> Tensor:
        self.tables = tables = self._tabulate(rng)
        self._successor = self._tensor(tables.successor)
        self._observation = self._tensor(tables.observation.astype(np.float32))
        self._solved = self._tensor(tables.solved)
        self._noisy = None if tables.noisy is None else self._tensor(tables.noisy)
        self._solution: Tensor | None = None
        reachable = steps_from(tables.start, tables.successor, tables.solved) >= 0
        return self._tensor(reachable.reshape(tables.shape))

    def _begin(self, mask: Tensor) -> None:
        self.state.masked_fill_(mask, self.tables.start)

    def _move(self, action: Tensor) -> Tensor:
        """The state that each world goes to."""
        return self._successor[self.state, action]

    def _advance(self, action: Tensor) -> Outcome:
        self.state.copy_(self._move(action))
        solved = self._solved.index_select(0, self.state)
        info = {"success": solved.clone()}
        if self._noisy is not None:
            info["noise_time"] = self._noisy.index_select(0, self.state)
        return Outcome(solved.float(), solved, info)

    def _observe(self) -> Tensor:
        return self._observation.index_select(0, self.state)

    def _cells(self) -> Tensor:
        return self.state.unsqueeze(1)

    def _state(self) -> dict[str, Tensor]:
        return {"state": self.state}

    def _solve(self) -> Tensor:
        if self._solution is None:
            self._solution = self._tensor(shortest_way(self.tables))
        return self._solution[self.state]
