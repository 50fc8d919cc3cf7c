"""What the generated environments share: seeding, time limits, restarts, coverage and saving."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cig_envs.checks import whole_number
from cig_envs.contract import BatchedEnv, Step
from cig_envs.coverage import Coverage
from cig_envs.seeds import any_seed, restore_stream, seed_stream

MAX_NUM_ENVS = 2**20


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
        self.num_envs = whole_number("num_envs", num_envs, 1, MAX_NUM_ENVS)
        self.device = torch.device(device)
        self.max_episode_steps = whole_number("max_episode_steps", max_episode_steps, 1)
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

    def _restored(self) -> None:
        """Rebuild whatever follows from `_state`, which has just been loaded."""

    def reset(self, mask: Tensor | None = None, *, seed: int | None = None, stream: int = 0) -> Tensor:
        if mask is not None and (mask.dtype != torch.bool or mask.shape != (self.num_envs,)):
            raise ValueError(f"mask must be {self.num_envs} booleans, not {mask.dtype} {list(mask.shape)}")
        if seed is None and self.layout_seed is None:
            seed = any_seed()
        if seed is not None:
            seed = whole_number("seed", seed, 0)
            self.coverage = Coverage(self._generate(np.random.default_rng(seed)).to(self.device))
            self.layout_seed = seed
            seed_stream(self.generator, [seed, stream, 1])
            self._obs = self._restart(self._everywhere)
            return self._obs.clone()
        return self._restart_where(self._everywhere if mask is None else mask, self._obs)

    def step(self, action: Tensor, *, restart: bool = True, void: Tensor | None = None) -> Step:
        """With `restart` off, a world whose episode has ended waits for `reset`.

        The step counts for nothing in the worlds marked `void`, as if they had a fault.
        """
        self._require_layout("step")
        shape = (self.num_envs, *(self.action_space.shape or ()))
        if action.shape != shape:
            raise ValueError(f"action must have shape {list(shape)}, not {list(action.shape)}")
        reward, terminated, info, fault = self._advance(action)
        if void is not None:
            fault = void if fault is None else fault | void
        self.elapsed += 1
        final_obs = self._observe()
        truncated = self.elapsed >= self.max_episode_steps
        if fault is None:
            valid = self._everywhere.clone()
        else:
            valid = ~fault
            reward = reward.masked_fill(fault, 0)
            terminated = terminated & valid
            truncated |= fault
        self._record(valid)
        if restart:
            obs = self._restart_where(terminated | truncated, final_obs)
        else:
            obs = self._obs.copy_(final_obs).clone()
        return Step(obs, final_obs, reward, terminated, truncated, valid, info)

    def stagger(self) -> Tensor:
        worlds = torch.arange(self.num_envs, device=self.device)
        self.elapsed.copy_(worlds * self.max_episode_steps // self.num_envs)
        return self.elapsed > 0

    def _require_layout(self, caller: str) -> None:
        if self.layout_seed is None:
            raise RuntimeError(f"call reset() before {caller}()")

    def _restart(self, mask: Tensor) -> Tensor:
        self._begin(mask)
        self.elapsed.masked_fill_(mask, 0)
        obs = self._observe()
        self._record(mask)
        return obs

    def _restart_where(self, mask: Tensor, otherwise: Tensor) -> Tensor:
        # Other worlds keep their observation, since observing again may draw new noise.
        obs = torch.where(mask.unsqueeze(1), self._restart(mask), otherwise)
        self._obs.copy_(obs)
        return obs

    def _record(self, counted: Tensor) -> None:
        cells = self._cells()
        if cells.numel() > self.num_envs:
            counted = counted.unsqueeze(1).expand_as(cells)
        self.coverage.record(cells, counted)

    def _saved(self) -> dict[str, Tensor]:
        return {**self._state(), "elapsed": self.elapsed, "obs": self._obs, "visits": self.coverage.visits}

    def state_dict(self) -> dict[str, Any]:
        self._require_layout("state_dict")
        return {
            "layout_seed": self.layout_seed,
            "generator": self.generator.get_state(),
            "tensors": {name: tensor.clone() for name, tensor in self._saved().items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> Tensor:
        # A layout that is already built stays, so a captured graph still points at live tensors.
        if state["layout_seed"] != self.layout_seed:
            self.reset(seed=state["layout_seed"])
        live, saved = self._saved(), state["tensors"]
        for name, tensor in live.items():
            if name not in saved or saved[name].shape != tensor.shape:
                raise ValueError(
                    f"the saved state has no {name!r} of shape {list(tensor.shape)}: "
                    "it comes from another environment, num_envs or difficulty"
                )
        for name, tensor in live.items():
            tensor.copy_(saved[name])
        self._restored()
        restore_stream(self.generator, state["generator"])
        return self._obs.clone()
