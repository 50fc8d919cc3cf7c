"""Outside worlds as a `BatchedEnv`: tensors, seeds and saving."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cig_envs.contract import BatchedEnv, Observation, Step
from cig_envs.core import Core
from cig_envs.coverage import Coverage
from cig_envs.nested import to_tensors
from cig_envs.seeds import any_seed
from cig_robot.spaces import action_array
from cig_robot.training.envs.worlds import FLAGS, ArrayStep, Worlds, copy_arrays


class GymnasiumAdapter(BatchedEnv):
    """An outside environment's state cannot be saved, so loading starts new episodes."""

    saves_episodes = False

    def __init__(self, worlds: Worlds, device: torch.device | str) -> None:
        self.worlds = worlds
        self.num_envs = worlds.num_envs
        self.device = torch.device(device)
        described = worlds.description
        self.observation_space, self.action_space = described.observation_space, described.action_space
        self.render_fps, self.control_period = (
            described.render_fps or self.render_fps,
            described.control_period,
        )
        self.resets_singly = worlds.resets_singly
        self._seed: int | None = None
        self._stream = 0
        self._steps = 0
        self._flags: list[str] = []
        # Steps until each world's first episode is cut short, or 0.
        self._until_cut = np.zeros(self.num_envs, dtype=int)

    def reset(self, mask: Tensor | None = None, *, seed: int | None = None, stream: int = 0) -> Observation:
        if seed is None and self._seed is None:
            seed = any_seed()
        if seed is not None:
            return self._reseed(seed, stream, steps=0)
        chosen = np.ones(self.num_envs, dtype=bool) if mask is None else mask.numpy(force=True)
        return to_tensors(self.worlds.reset(chosen), self.device)

    def _reseed(self, seed: int, stream: int, steps: int) -> Observation:
        self._seed, self._stream, self._steps = seed, stream, steps
        self._until_cut[:] = 0
        # World i takes first + i. Hashing keeps neighbouring seeds from sharing all but one world.
        first = int(np.random.default_rng([seed, stream, steps]).integers(2**31 - self.num_envs))
        return to_tensors(self._seed_worlds(first, layout_seed=seed), self.device)

    def _seed_worlds(self, first: int, layout_seed: int) -> Observation:
        return self.worlds.reset(np.ones(self.num_envs, dtype=bool), first)

    def step(self, action: Tensor) -> Step:
        if self._seed is None:
            raise RuntimeError("call reset() before step()")
        step = self.worlds.step(action_array(action, self.action_space))
        self._steps += 1
        if self._until_cut.any():
            step = self._cut(step)
        # Some environments report a flag only when an episode ends; once seen, it stays.
        self._flags += sorted(step.info.keys() - self._flags)
        info = {name: step.info.get(name, np.zeros_like(step.valid)) for name in self._flags}
        return Step(*to_tensors(step._replace(reward=step.reward.astype(np.float32), info=info), self.device))

    def stagger(self) -> Tensor:
        limit = self.worlds.description.time_limit
        if limit and self.resets_singly:
            self._until_cut = np.arange(self.num_envs) * limit // self.num_envs
        return torch.from_numpy(self._until_cut > 0).to(self.device)

    def _cut(self, step: ArrayStep) -> ArrayStep:
        going_on = ~(step.terminated | step.truncated)
        due = going_on & (self._until_cut == 1)
        self._until_cut = np.maximum(self._until_cut - 1, 0) * going_on
        if not due.any():
            return step
        step = ArrayStep(*copy_arrays(tuple(step)))
        return step._replace(obs=self.worlds.reset(due), truncated=step.truncated | due)

    def render(self) -> np.ndarray:
        frame = self.worlds.render()
        if np.ndim(frame) != 3:
            raise ValueError("the environment drew no image; it must be made with render_mode='rgb_array'")
        return np.array(frame, dtype=np.uint8)

    def state_dict(self) -> dict[str, Any]:
        return {"seed": self._seed, "stream": self._stream, "steps": self._steps, "flags": list(self._flags)}

    def load_state_dict(self, state: dict[str, Any]) -> Observation:
        self._flags = list(state["flags"])
        return self._reseed(state["seed"], state["stream"], state["steps"])

    def close(self) -> None:
        self.worlds.close()


class SharedLayoutAdapter(GymnasiumAdapter):
    """Our own `cores` under a user's wrappers, which still share one layout and one count of coverage."""

    coverage: Coverage

    def __init__(self, worlds: Worlds, device: torch.device | str, cores: Sequence[Core]) -> None:
        super().__init__(worlds, device)
        self._cores = cores
        self.control_period = self.control_period or cores[0].control_period
        # Only our own environments are known to mean by this what the contract does.
        worlds.info_keys = {**FLAGS, "penalty": ("penalty", np.float32)}

    def _seed_worlds(self, first: int, layout_seed: int) -> Observation:
        # This seeds the wrappers, but also gives each core a layout of its own.
        super()._seed_worlds(first, layout_seed)
        for index, core in enumerate(self._cores):
            core.reset(seed=layout_seed, stream=first + index)
            self.coverage = core.coverage = self._cores[0].coverage
        self.coverage.visits.zero_()
        return self.worlds.reset(np.ones(self.num_envs, dtype=bool))

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "visits": self.coverage.visits.clone()}

    def load_state_dict(self, state: dict[str, Any]) -> Observation:
        obs = super().load_state_dict(state)
        self.coverage.visits.copy_(state["visits"])
        return obs
