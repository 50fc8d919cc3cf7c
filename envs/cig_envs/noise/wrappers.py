"""Noise for Gymnasium environments, single and vector."""

from collections.abc import Sequence
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from cig_envs.autoreset import autoreset_mode, protect_final_obs
from cig_envs.nested import NUMERIC_SPACES, map_leaves, to_tensors
from cig_envs.noise.base import Host
from cig_envs.noise.kinds import Kind, make_noise
from cig_envs.noise.televisions import Television

_CPU = torch.device("cpu")


class _ArrayNoise:
    """A kind of noise behind NumPy batches. Text entries pass through it untouched."""

    def __init__(self, kind: Kind, host: Host, options: dict[str, Any]) -> None:
        self.host = host
        self.noise = make_noise(kind, host, options)
        if isinstance(self.noise, Television) and self.noise.needs_placing:
            raise ValueError("a television in a Gymnasium wrapper needs a centre and a radius")

    def act(self, actions: Any) -> Any:
        space = self.host.action_space
        if self.noise.action_space is space:
            self.noise.act(torch.empty(0))
            return actions
        return self.noise.act(to_tensors(np.asarray(actions), _CPU)).numpy().astype(space.dtype)

    def restart(self, mask: np.ndarray, seed: Any = None) -> None:
        if seeds := [each for each in np.ravel(seed) if each is not None]:
            self.noise.seed(seeds)
        self.noise.restart(torch.tensor(mask))

    def show(self, obs: Any) -> tuple[Any, np.ndarray | None]:
        """The noisy batch, and which of its worlds are watching."""
        tensors = map_leaves(_to_tensor, self.host.observation_space, obs)
        watching = self.noise.watching(tensors)
        noisy = map_leaves(_to_array, self.noise.observation_space, self.noise.show(tensors))
        return noisy, None if watching is None else watching.numpy()

    def show_each(self, observations: Sequence[Any]) -> tuple[list[Any], np.ndarray | None]:
        """Likewise for one unbatched observation a world."""
        batch = map_leaves(lambda _, *rows: rows, self.host.observation_space, *observations)
        noisy, watching = self.show(batch)
        return [
            _row(self.noise.observation_space, noisy, world) for world in range(len(observations))
        ], watching


class NoiseWrapper(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """A single environment with one `kind` of noise."""

    def __init__(self, env: gym.Env[Any, Any], kind: Kind, **kwargs: Any) -> None:
        if isinstance(env, VectorEnv):
            raise ValueError("NoiseWrapper takes a single environment; use VectorNoiseWrapper")
        gym.utils.RecordConstructorArgs.__init__(self, kind=kind, **kwargs)
        gym.Wrapper.__init__(self, env)
        self._arrays = _ArrayNoise(kind, Host(env.observation_space, env.action_space, 1, _CPU), kwargs)
        self.noise = self._arrays.noise
        self.observation_space, self.action_space = self.noise.observation_space, self.noise.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._arrays.restart(np.ones(1, dtype=bool), seed)
        return self._arrays.show_each([obs])[0][0], info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(self._arrays.act([action])[0])
        (obs,), watching = self._arrays.show_each([obs])
        if watching is not None:
            info = {**info, "noise_time": bool(watching[0])}
        return obs, reward, terminated, truncated, info


class VectorNoiseWrapper(VectorWrapper):
    """A vector environment, in any autoreset mode, with one `kind` of noise."""

    def __init__(self, env: VectorEnv, kind: Kind, **kwargs: Any) -> None:
        if not isinstance(env, VectorEnv):
            raise ValueError("VectorNoiseWrapper takes a vector environment; use NoiseWrapper")
        super().__init__(env)
        host = Host(env.single_observation_space, env.single_action_space, env.num_envs, _CPU)
        self._arrays = _ArrayNoise(kind, host, kwargs)
        self.noise = self._arrays.noise
        self.single_observation_space = self.noise.observation_space
        self.single_action_space = self.noise.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._mode = autoreset_mode(env)
        self._awaiting_reset = np.zeros(self.num_envs, dtype=bool)
        protect_final_obs(env)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        # Gymnasium removes the mask from the options, so it is read first.
        mask = (options or {}).get("reset_mask", np.ones(self.num_envs, dtype=bool))
        obs, info = self.env.reset(seed=seed, options=options)
        self._arrays.restart(mask, seed)
        self._awaiting_reset &= ~mask
        return self._arrays.show(obs)[0], info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(self._arrays.act(actions))
        ended, acted = np.logical_or(terminated, truncated), ~self._awaiting_reset
        if self._mode == AutoresetMode.NEXT_STEP:
            self._arrays.restart(self._awaiting_reset)
            self._awaiting_reset = ended
        if self._mode == AutoresetMode.SAME_STEP and ended.any():
            info = self._with_noisy_finals(obs, info, ended)
            self._arrays.restart(ended)
            acted = ~ended
        noisy, watching = self._arrays.show(obs)
        return noisy, reward, terminated, truncated, _with_noise_time(info, watching, acted)

    def _with_noisy_finals(self, obs: Any, info: dict[str, Any], ended: np.ndarray) -> dict[str, Any]:
        space = self.env.single_observation_space
        reached = [
            info["final_obs"][world] if last else _row(space, obs, world) for world, last in enumerate(ended)
        ]
        noisy, watching = self._arrays.show_each(reached)
        final_obs = np.full(self.num_envs, None, dtype=object)
        for world in ended.nonzero()[0]:
            final_obs[world] = noisy[world]
        final_info = _with_noise_time(info.get("final_info", {}), watching, ended)
        return {**info, "final_obs": final_obs, "final_info": final_info}


def _with_noise_time(info: dict[str, Any], watching: np.ndarray | None, rows: np.ndarray) -> dict[str, Any]:
    """Add the flag for `rows`, with the mask that Gymnasium pairs with each key."""
    if watching is None:
        return info
    return {**info, "noise_time": watching & rows, "_noise_time": rows.copy()}


def _to_tensor(space: gym.Space[Any], batch: Any) -> Any:
    return to_tensors(np.asarray(batch, space.dtype), _CPU) if isinstance(space, NUMERIC_SPACES) else batch


def _to_array(space: gym.Space[Any], batch: Any) -> Any:
    return batch.numpy().astype(space.dtype) if isinstance(space, NUMERIC_SPACES) else batch


def _row(space: gym.Space[Any], batch: Any, world: int) -> Any:
    return map_leaves(lambda _, rows: rows[world], space, batch)
