"""Single Gymnasium environments, stepped one after another."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from cig_envs.contract import FAULT_KEY, Observation
from cig_envs.nested import set_rows, stack
from cig_robot.training.envs.packages import physics_warnings
from cig_robot.training.envs.worlds import (
    ArrayStep,
    InfoKeys,
    Worlds,
    clear_non_finite,
    copy_arrays,
    describe,
    void_faults,
)


class SerialWorlds(Worlds):
    """Unlike `SyncVectorEnv`, this skips text, restarts faulty worlds and batches no other info."""

    def __init__(self, envs: Sequence[gym.Env[Any, Any]]) -> None:
        if len({id(env.unwrapped) for env in envs}) < len(envs):
            raise ValueError("the function returned the same environment twice; make a new one at each call")
        self.envs = envs
        self.num_envs = len(envs)
        first = envs[0]
        dt = first.get_wrapper_attr("dt") if first.has_wrapper_attr("dt") else None
        self.description = describe(first.observation_space, first.action_space, first, dt)
        self._space = self.description.observation_space
        self._warnings = {
            world: counts for world, env in enumerate(envs) if (counts := physics_warnings(env)) is not None
        }
        self._obs: Observation = None
        self._began_broken = np.zeros(self.num_envs, dtype=bool)

    def reset(self, mask: np.ndarray, seed: int | None = None) -> Observation:
        worlds = mask.nonzero()[0]
        if len(worlds) == 0:
            return self._obs
        fresh = stack(self._space, [self._begin(world, seed) for world in worlds.tolist()])
        self._began_broken[worlds] = clear_non_finite(fresh, len(worlds))
        if len(worlds) == self.num_envs:
            self._obs = fresh
        else:
            self._obs = copy_arrays(self._obs)
            set_rows(self._obs, worlds, fresh)
        return self._obs

    def _begin(self, world: int, seed: int | None) -> Any:
        obs, _ = self.envs[world].reset(seed=None if seed is None else seed + world)
        if world in self._warnings:
            self._warnings[world][:] = 0
        return obs

    def step(self, actions: np.ndarray) -> ArrayStep:
        results = [env.step(action) for env, action in zip(self.envs, actions, strict=True)]
        observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
        self._obs = stack(self._space, observations)
        step = ArrayStep(
            self._obs,
            self._obs,
            _column(rewards, np.float64),
            _column(terminated, bool),
            _column(truncated, bool),
            np.ones(self.num_envs, dtype=bool),
            _read(infos, self.info_keys),
        )
        fault = clear_non_finite((step.final_obs, step.reward), self.num_envs) | self._began_broken
        fault |= step.info.pop(FAULT_KEY, False)
        for world, counts in self._warnings.items():
            fault[world] |= counts.any()
        step = void_faults(step, fault)
        return step._replace(obs=self.reset(step.terminated | step.truncated))

    def render(self) -> Any:
        return self.envs[0].render()

    def close(self) -> None:
        for env in self.envs:
            env.close()


def _column(values: Sequence[Any], dtype: type) -> np.ndarray:
    return np.array(values, dtype=dtype).reshape(len(values))


def _read(infos: Sequence[dict[str, Any]], keys: InfoKeys) -> dict[str, np.ndarray]:
    found: dict[str, np.ndarray] = {}
    for key in set().union(*infos).intersection(keys):
        name, dtype = keys[key]
        # Adding flags joins them.
        found[name] = found.get(name, False) + _column([info.get(key, False) for info in infos], dtype)
    return found
