"""What the generated environments share: seeding, time limits, restarts, coverage and saving."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cig_envs.contract import BatchedEnv, Step
from cig_envs.coverage import Coverage


class Outcome(NamedTuple):
    """What one action did in each world. A `fault` ends the episode and voids the transition."""

    reward: Tensor
    terminated: Tensor
    info: dict[str, Tensor]
    fault: Tensor | None = None


class Core(BatchedEnv):
    """An environment whose layout comes from a seed and whose state is a few tensors.

    A subclass sets its spaces when it is made, and they do not depend on the seed. It draws
    whatever varies within a layout from `generator`, and updates its state in place.
    """

    coverage: Coverage

    def __init__(self, num_envs: int, device: torch.device | str, max_episode_steps: int) -> None:
        if num_envs < 1:
            raise ValueError(f"num_envs must be at least 1, not {num_envs}")
        if max_episode_steps < 1:
            raise ValueError(f"max_episode_steps must be at least 1, not {max_episode_steps}")
        self.num_envs = num_envs
        self.device = torch.device(device)
        self.max_episode_steps = max_episode_steps
        self.generator = torch.Generator(self.device)
        self.layout_seed: int | None = None
        self.elapsed = torch.zeros(num_envs, dtype=torch.int64, device=self.device)
        self._everywhere = torch.ones(num_envs, dtype=torch.bool, device=self.device)

    @abstractmethod
    def _generate(self, rng: np.random.Generator) -> Tensor:
        """Build the layout, and return which cells of its coverage grid are reachable."""

    @abstractmethod
    def _begin(self, mask: Tensor) -> None:
        """Put the masked worlds at the start of an episode."""

    @abstractmethod
    def _advance(self, action: Tensor) -> Outcome:
        """Move every world by one step."""

    @abstractmethod
    def _observe(self) -> Tensor:
        """A new `[num_envs, size]` float32 tensor."""

    @abstractmethod
    def _cells(self) -> Tensor:
        """Flat indices into the coverage grid, `[num_envs, cells per world]`."""

    @abstractmethod
    def _state(self) -> dict[str, Tensor]:
        """The live tensors that, with the layout, decide the future."""

    def reset(self, mask: Tensor | None = None, *, seed: int | None = None, stream: int = 0) -> Tensor:
        if seed is None and self.layout_seed is None:
            seed = int(np.random.default_rng().integers(2**31))
        if seed is not None:
            self.layout_seed = seed
            self.coverage = Coverage(self._generate(np.random.default_rng(seed)).to(self.device))
            self.generator.manual_seed(int(np.random.default_rng([seed, stream, 1]).integers(2**63)))
        if seed is not None or mask is None:
            self._obs = self._restart(self._everywhere)
        else:
            self._obs = torch.where(mask[:, None], self._restart(mask), self._obs)
        return self._obs.clone()

    def step(self, action: Tensor, *, restart: bool = True) -> Step:
        """With `restart` off, a world whose episode has ended waits for `reset`."""
        if self.layout_seed is None:
            raise RuntimeError("call reset() before step()")
        outcome = self._advance(action)
        self.elapsed += 1
        self._obs = final_obs = self._observe()
        truncated = self.elapsed >= self.max_episode_steps
        reward, terminated, valid = outcome.reward, outcome.terminated, self._everywhere
        if outcome.fault is not None:
            valid = ~outcome.fault
            reward = torch.where(valid, reward, 0)
            terminated = terminated & valid
            truncated |= outcome.fault
        self._record(valid)
        obs = self.reset(terminated | truncated) if restart else final_obs.clone()
        return Step(obs, final_obs, reward, terminated, truncated, valid.clone(), outcome.info)

    def _restart(self, mask: Tensor) -> Tensor:
        self._begin(mask)
        self.elapsed.masked_fill_(mask, 0)
        return self._observe()

    def _record(self, counted: Tensor) -> None:
        cells = self._cells()
        self.coverage.record(cells, counted[:, None].expand_as(cells))

    def _saved(self) -> dict[str, Tensor]:
        return {**self._state(), "elapsed": self.elapsed, "obs": self._obs, "visits": self.coverage.visits}

    def state_dict(self) -> dict[str, Any]:
        return {
            "layout_seed": self.layout_seed,
            "generator": self.generator.get_state(),
            "tensors": {name: tensor.clone() for name, tensor in self._saved().items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> Tensor:
        self.reset(seed=state["layout_seed"])
        # Each kind of device has its own generator format; on another kind the fresh stream stands.
        if state["generator"].shape == self.generator.get_state().shape:
            self.generator.set_state(state["generator"].cpu())
        for name, tensor in self._saved().items():
            tensor.copy_(state["tensors"][name])
        return self._obs.clone()
