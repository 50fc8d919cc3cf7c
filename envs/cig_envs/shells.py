"""Gymnasium's two interfaces, as NumPy shells over any core."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from torch import Tensor

from cig_envs.contract import FAULT_KEY, Step
from cig_envs.core import Core
from cig_envs.registry import make_core

_NO_TIME_LIMIT = 2**62


class _Shell:
    """What both interfaces share: the core, its picture, and checks on what callers pass."""

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": Core.render_fps}  # noqa: RUF012
    render_mode: str | None

    def _adopt(self, core: Core, render_mode: str | None) -> None:
        if render_mode not in (None, "rgb_array"):
            raise ValueError(f"render_mode must be None or 'rgb_array', not {render_mode!r}")
        self.core = core
        self.render_mode = render_mode
        self.metadata = {**self.metadata, "render_fps": core.render_fps}

    def _to_core(self, action: Any, shape: tuple[int, ...] | None) -> Tensor:
        # The core cannot look at values without stalling a GPU, so they are checked here.
        space, array = self.core.action_space, np.asarray(action)
        if array.shape != shape:
            raise ValueError(f"the action must have shape {shape}, not {array.shape}")
        if isinstance(space, gym.spaces.Discrete):
            if array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= space.n:
                raise ValueError(f"an action must be an integer from 0 to {space.n - 1}, not {action!r}")
        elif array.dtype.kind not in "iuf" or not np.isfinite(array).all():
            raise ValueError(f"an action must hold finite numbers, not {action!r}")
        batch = array.astype(space.dtype).reshape(self.core.num_envs, *(space.shape or ()))
        return torch.from_numpy(batch).to(self.core.device)

    def render(self) -> Any:
        return self.core.render() if self.render_mode else None

    def close(self, **kwargs: Any) -> None:
        self.core.close()


def _made(core: Core | str, settings: dict[str, Any], **defaults: Any) -> Core:
    if isinstance(core, str):
        return make_core(core, **{**defaults, **settings})
    if settings:
        raise ValueError(f"{', '.join(settings)} cannot be set on a core that is already made")
    return core


def _flags(step: Step) -> dict[str, Tensor]:
    return {**step.info, FAULT_KEY: ~step.valid}


class SingleEnv(_Shell, gym.Env[np.ndarray, Any]):
    """One world, from a core or an environment's name. It waits for `reset` when an episode ends.

    A core made here has no time limit of its own: `gym.make` keeps `max_episode_steps` for its
    `TimeLimit` wrapper, and a second limit underneath would cut longer episodes short.
    """

    def __init__(self, core: Core | str, render_mode: str | None = None, **settings: Any) -> None:
        self._adopt(_made(core, settings, max_episode_steps=_NO_TIME_LIMIT), render_mode)
        if self.core.num_envs != 1:
            raise ValueError(f"a single environment has one world, not {self.core.num_envs}; use make_vec")
        self.observation_space = self.core.observation_space
        self.action_space = self.core.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        obs = self.core.reset(seed=seed)
        return obs.cpu().numpy()[0], {"coverage": self.core.coverage.fraction().item()}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        step = self.core.step(self._to_core(action, self.action_space.shape), restart=False)
        info = {key: value.item() for key, value in _flags(step).items()}
        info["coverage"] = self.core.coverage.fraction().item()
        return (
            step.obs.cpu().numpy()[0],
            float(step.reward),
            bool(step.terminated),
            bool(step.truncated),
            info,
        )


class VectorEnv(_Shell, gym.vector.VectorEnv[np.ndarray, np.ndarray, np.ndarray]):
    """Many worlds with one layout, from a core or an environment's name.

    Restarts follow Gymnasium's next-step mode: the step after an episode's end ignores that
    world's action, and gives its first observation with no reward.
    """

    metadata = {**_Shell.metadata, "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012
    closed = True  # until there is a core: Gymnasium 1.2 closes even an object that failed to be made

    def __init__(self, core: Core | str, render_mode: str | None = None, **settings: Any) -> None:
        self._adopt(_made(core, settings), render_mode)
        self.closed = False
        self.num_envs = self.core.num_envs
        self.single_observation_space = self.core.observation_space
        self.single_action_space = self.core.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._ended = np.zeros(self.num_envs, dtype=bool)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if isinstance(seed, list | tuple):
            raise ValueError(f"the worlds share one layout, so they take one seed, not {seed!r}")
        super().reset(seed=seed)
        mask = (options or {}).get("reset_mask")
        if mask is not None and seed is not None:
            raise ValueError("a seed restarts every world, so it cannot be given with a reset_mask")
        obs = self.core.reset(
            None if mask is None else torch.tensor(mask, device=self.core.device), seed=seed
        )
        self._ended[slice(None) if mask is None else mask] = False
        return obs.cpu().numpy(), self._info({})

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        action = self._to_core(actions, self.action_space.shape)
        acting = ~self._ended
        if acting.all():
            step = self.core.step(action, restart=False)
            obs = step.obs
        else:
            ended = torch.from_numpy(self._ended).to(self.core.device)
            step = self.core.step(action, restart=False, void=ended)
            obs = self.core.reset(ended)
        reward = step.reward.cpu().numpy()
        terminated, truncated = step.terminated.cpu().numpy(), step.truncated.cpu().numpy() & acting
        self._ended = terminated | truncated
        info = {key: value.cpu().numpy() * acting for key, value in _flags(step).items()}
        return obs.cpu().numpy(), reward, terminated, truncated, self._info(info)

    def render(self) -> Any:
        """The first world's picture, alone in a tuple."""
        return (self.core.render(),) if self.render_mode else None

    def close(self, **kwargs: Any) -> None:
        super().close()
        self.closed = True

    def _info(self, values: dict[str, np.ndarray]) -> dict[str, Any]:
        values["coverage"] = np.full(self.num_envs, self.core.coverage.fraction().item())
        # Gymnasium pairs each key with a mask of the worlds that have it.
        return values | {f"_{key}": np.ones(self.num_envs, dtype=bool) for key in values}
