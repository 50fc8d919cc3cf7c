"""The transitions that really happened, from what Stable-Baselines3 shows a callback."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.her import HerReplayBuffer

from cig_envs.contract import FAULT_KEY
from cig_envs.nested import copy_batch, leaves, map_leaves, set_rows, stack
from cig_robot.errors import InputError


def hide_relabelled_goal(model: BaseAlgorithm, obs: Any) -> Any:
    """HER invents goals that the bonus never observed, and each would look novel."""
    if not isinstance(getattr(model, "replay_buffer", None), HerReplayBuffer):
        return obs
    return {**obs, "desired_goal": np.zeros_like(obs["desired_goal"])}


class Steps(NamedTuple):
    """Arrays of `[steps, worlds, ...]`, and the task's raw reward."""

    obs: Any
    action: np.ndarray
    next_obs: Any
    done: np.ndarray
    valid: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray


class Recorder:
    """Gathers steps, with raw observations and the true last one of each episode."""

    def __init__(self, model: BaseAlgorithm) -> None:
        self._model, self._space = model, model.observation_space
        self._reward_normaliser = normaliser = model.get_vec_normalize_env()
        self._normaliser = normaliser if normaliser is not None and normaliser.norm_obs else None
        if self._normaliser is not None and _shapes(self._normaliser.observation_space) != _shapes(
            self._space
        ):
            raise InputError(
                "A wrapper outside VecNormalize reshapes the observations, so the raw ones are out of reach. "
                "Apply VecNormalize last, after VecFrameStack and VecTransposeImage."
            )
        self._obs = self._raw(model._last_obs)
        self._steps: list[tuple[Any, ...]] = []

    @property
    def rows(self) -> int:
        return len(self._steps) * self._model.n_envs

    def add(
        self,
        action: np.ndarray,
        new_obs: Any,
        reward: np.ndarray,
        done: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        obs, self._obs = self._obs, self._raw(new_obs)
        next_obs, valid, terminated = self._obs, ~done, done.copy()
        if done.any():
            next_obs = copy_batch(self._space, next_obs)
            for world in done.nonzero()[0]:
                terminated[world] = not infos[world].get("TimeLimit.truncated")
                if (last := self._last_of_episode(infos[world])) is not None:
                    set_rows(next_obs, np.array([world]), stack(self._space, [last]))
                    valid[world] = True
        valid &= [not info.get(FAULT_KEY) for info in infos]
        if self._reward_normaliser is not None:
            reward = self._reward_normaliser.get_original_reward()
        self._steps.append(
            (obs, action.copy(), next_obs, done.copy(), valid, reward.astype(np.float32), terminated)
        )

    def take(self) -> Steps:
        """The steps since the last call."""
        steps = Steps(*map_leaves(lambda *rows: np.stack(rows), *self._steps))
        self._steps.clear()
        obs, next_obs = (hide_relabelled_goal(self._model, each) for each in (steps.obs, steps.next_obs))
        return steps._replace(obs=obs, next_obs=next_obs)

    def _raw(self, obs: Any) -> Any:
        if self._normaliser is None:
            return copy_batch(self._space, obs)
        return self._normaliser.get_original_obs()

    def _last_of_episode(self, info: dict[str, Any]) -> Any:
        """None if it is lost: the environment gave none, or VecNormalize clipped it."""
        last, normaliser = info.get("terminal_observation"), self._normaliser
        if last is None or normaliser is None:
            return last
        normalised = [last[key] for key in normaliser.norm_obs_keys] if normaliser.norm_obs_keys else [last]
        if any(np.abs(part).max() >= np.float32(normaliser.clip_obs) for part in normalised):
            return None
        return normaliser.unnormalize_obs(last)


def _shapes(space: spaces.Space[Any]) -> list[Any]:
    return [leaf.shape for leaf in leaves(space)]
