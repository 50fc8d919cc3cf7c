"""Outside worlds as a `BatchedEnv`: tensors, seeds and saving."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cig_envs.contract import BatchedEnv, Observation, Step
from cig_envs.nested import to_tensors
from cig_robot.training.envs.worlds import Worlds


class GymnasiumAdapter(BatchedEnv):
    """An outside environment's state cannot be saved, so loading starts new episodes."""

    def __init__(self, worlds: Worlds, device: torch.device | str) -> None:
        self.worlds = worlds
        self.num_envs = worlds.num_envs
        self.device = torch.device(device)
        self.observation_space, self.action_space, render_fps = worlds.description
        self.render_fps = render_fps or self.render_fps
        self._seed: int | None = None
        self._stream = 0
        self._steps = 0
        self._flags: list[str] = []

    def reset(self, mask: Tensor | None = None, *, seed: int | None = None, stream: int = 0) -> Observation:
        if seed is None and self._seed is None:
            seed = int(np.random.default_rng().integers(2**31))
        if seed is not None:
            return self._reseed(seed, stream, steps=0)
        chosen = np.ones(self.num_envs, dtype=bool) if mask is None else mask.cpu().numpy()
        return to_tensors(self.worlds.reset(chosen), self.device)

    def _reseed(self, seed: int, stream: int, steps: int) -> Observation:
        self._seed, self._stream, self._steps = seed, stream, steps
        # World i takes first + i. Hashing keeps neighbouring seeds from sharing all but one world.
        first = int(np.random.default_rng([seed, stream, steps]).integers(2**31 - self.num_envs))
        return to_tensors(self.worlds.reset(np.ones(self.num_envs, dtype=bool), first), self.device)

    def step(self, action: Tensor) -> Step:
        if self._seed is None:
            raise RuntimeError("call reset() before step()")
        step = self.worlds.step(action.detach().cpu().numpy().astype(self.action_space.dtype))
        self._steps += 1
        # Some environments report a flag only when an episode ends; once seen, it stays.
        self._flags += sorted(step.info.keys() - self._flags)
        info = {name: step.info.get(name, np.zeros_like(step.valid)) for name in self._flags}
        return Step(*to_tensors(step._replace(reward=step.reward.astype(np.float32), info=info), self.device))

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
