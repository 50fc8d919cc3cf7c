"""A Gymnasium vector environment, in any of its three autoreset modes."""

from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from cig_envs.autoreset import autoreset_mode, protect_final_obs, reached
from cig_envs.contract import FAULT_KEY, Observation
from cig_envs.nested import copy_batch, map_leaves, set_rows
from cig_robot.training.envs.worlds import (
    ArrayStep,
    InfoKeys,
    Worlds,
    clear_non_finite,
    describe,
    void_faults,
)


class VectorWorlds(Worlds):
    def __init__(self, env: VectorEnv) -> None:
        self.env = env
        self.num_envs = env.num_envs
        self.description = describe(env.single_observation_space, env.single_action_space, env, _dt(env))
        self._space = self.description.observation_space
        self._mode = autoreset_mode(env)
        # Other vector environments may ignore `reset_mask` and restart every world.
        self.resets_singly = self._mode == AutoresetMode.DISABLED or isinstance(
            env.unwrapped, SyncVectorEnv | AsyncVectorEnv
        )
        protect_final_obs(env)
        self._obs: Observation = None
        self._began_broken = np.zeros(self.num_envs, dtype=bool)
        self._awaiting_reset = np.zeros(self.num_envs, dtype=bool)

    def reset(self, mask: np.ndarray, seed: int | None = None) -> Observation:
        if not mask.any():
            return self._obs
        if not (mask.all() or self.resets_singly):
            raise ValueError(f"{type(self.env.unwrapped).__name__} cannot reset only some of its worlds")
        obs, _ = self.env.reset(seed=seed, options=None if mask.all() else {"reset_mask": mask.copy()})
        obs = copy_batch(self._space, obs)
        self._began_broken[mask] = clear_non_finite(obs, self.num_envs)[mask]
        self._awaiting_reset &= ~mask
        if not mask.all():
            # A wrapper may have transformed the other worlds' observations a second time.
            set_rows(obs, ~mask, map_leaves(lambda array: array[~mask], self._obs))
        self._obs = obs
        return obs

    def step(self, actions: np.ndarray) -> ArrayStep:
        obs, reward, terminated, truncated, info = self.env.step(actions)
        terminated, truncated = np.array(terminated, dtype=bool), np.array(truncated, dtype=bool)
        ended = terminated | truncated
        self._obs = copy_batch(self._space, obs)
        final_obs, flags = reached(self._space, self._mode, self._obs, ended, info), self._flags(info, ended)
        real = ~self._awaiting_reset
        step = ArrayStep(
            self._obs, final_obs, np.array(reward, dtype=np.float64), terminated, truncated, real, flags
        )
        fault = clear_non_finite((final_obs, step.reward), self.num_envs) | self._began_broken
        fault = (fault | flags.pop(FAULT_KEY, False)) & real
        self._began_broken = clear_non_finite(self._obs, self.num_envs)
        step = void_faults(step, fault)

        if self._mode == AutoresetMode.NEXT_STEP:
            self._awaiting_reset = ended
        if self._mode == AutoresetMode.DISABLED:
            self.reset(ended | fault)
        elif self.resets_singly:
            self.reset(fault & ~ended)
        return step._replace(obs=self._obs)

    def _flags(self, info: dict[str, Any], ended: np.ndarray) -> dict[str, np.ndarray]:
        """Those where the actions led, from before any restart within the step."""
        flags = _read(info, self.info_keys)
        if self._mode != AutoresetMode.SAME_STEP or "final_info" not in info:
            return flags
        final = _read(info["final_info"], self.info_keys)
        return {
            name: np.where(ended, final.get(name, False), flags.get(name, False)) for name in flags | final
        }

    def render(self) -> Any:
        frames = self.env.render()
        return frames if frames is None or np.ndim(frames[0]) < 3 else frames[0]

    def close(self) -> None:
        self.env.close()


def _dt(env: VectorEnv) -> object:
    base = env.unwrapped
    if isinstance(base, SyncVectorEnv | AsyncVectorEnv):
        return base.get_attr("dt")[0] if all(base.call("has_wrapper_attr", "dt")) else None
    return getattr(base, "dt", None)


def _read(info: dict[str, Any], keys: InfoKeys) -> dict[str, np.ndarray]:
    return {
        name: np.array(info[key], dtype=dtype).reshape(-1) * info.get(f"_{key}", True)
        for key, (name, dtype) in keys.items()
        if key in info
    }
