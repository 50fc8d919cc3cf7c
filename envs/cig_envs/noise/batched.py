"""Noise for a `BatchedEnv`."""

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from gymnasium.vector.utils import batch_space
from torch import Tensor

from cig_envs.contract import BatchedEnv, Observation, Step
from cig_envs.noise.base import Host, Noise
from cig_envs.noise.channels import width
from cig_envs.noise.kinds import Kind, make_noise
from cig_envs.noise.televisions import Television
from cig_envs.seeds import any_seed

_SURVEY_STEPS = 200


def add_noise(env: BatchedEnv, kind: Kind, **kwargs: Any) -> BatchedEnv:
    """`env` with a `television` at a place, one that a `remote` switches on, or noisy `sensors`."""
    host = Host(env.observation_space, env.action_space, env.num_envs, env.device)
    return NoisyEnv(env, make_noise(kind, host, kwargs))


class NoisyEnv(BatchedEnv):
    def __init__(self, env: BatchedEnv, noise: Noise) -> None:
        self.env = env
        self.noise = noise
        self.num_envs, self.device, self.render_fps = env.num_envs, env.device, env.render_fps
        self.observation_space, self.action_space = noise.observation_space, noise.action_space
        self._everywhere = torch.ones(env.num_envs, dtype=torch.bool, device=env.device)
        self.saves_episodes, self.resets_singly = env.saves_episodes, env.resets_singly
        self._seeded = False
        self.control_period = env.control_period
        if (names := env.observation_names) is not None:
            added = range(width(self.observation_space) - len(names))
            self.observation_names = [*names, *(f"screen[{index}]" for index in added)]

    def reset(self, mask: Tensor | None = None, *, seed: int | None = None, stream: int = 0) -> Observation:
        if seed is None and not self._seeded:
            seed = any_seed()
        if seed is not None:
            self.noise.seed([seed, stream])
            if isinstance(self.noise, Television) and self.noise.needs_placing:
                self._survey(self.noise, seed)
        obs = self.env.reset(mask, seed=seed, stream=stream)
        self.noise.restart(self._everywhere if mask is None or seed is not None else mask)
        return self._resume(obs)

    def _survey(self, television: Television, seed: int) -> None:
        """Place the television where random actions lead. Like the layout, it ignores the stream."""
        actions = batch_space(deepcopy(self.env.action_space), self.num_envs)
        actions.seed(seed)
        self.env.reset(seed=seed)
        visited = []
        for _ in range(_SURVEY_STEPS):
            action = torch.as_tensor(actions.sample(), device=self.device)
            step = self.env.step(action.float() if action.is_floating_point() else action.long())
            visited.append(television.candidates(step.obs))
        television.place(torch.cat(visited))

    def _resume(self, obs: Observation) -> Observation:
        self._seeded = True
        self.coverage = self.env.coverage  # A seed replaces it.
        return self.noise.show(obs)

    def step(self, action: Tensor) -> Step:
        step = self.env.step(self.noise.act(action))
        # A row that is not valid but goes on is an episode's first observation, which no action caused.
        self.noise.restart(~step.valid)
        final_obs, info = self.noise.show(step.final_obs), step.info
        if (watching := self.noise.watching(step.final_obs)) is not None:
            info = {**info, "noise_time": watching & step.valid}
        self.noise.restart(step.terminated | step.truncated)
        return step._replace(obs=self.noise.show(step.obs), final_obs=final_obs, info=info)

    def stagger(self) -> Tensor:
        return self.env.stagger()

    def render(self) -> np.ndarray:
        return self.env.render()

    def state_dict(self) -> dict[str, Any]:
        return {"env": self.env.state_dict(), "noise": self.noise.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> Observation:
        self.noise.load_state_dict(state["noise"])
        return self._resume(self.env.load_state_dict(state["env"]))

    def close(self) -> None:
        self.env.close()
