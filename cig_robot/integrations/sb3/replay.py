"""Scoring at sampling time, since a reward that was stored with its step goes stale."""

import functools
from typing import Any, cast

import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecNormalize

from cig_envs.nested import copy_batch, map_leaves
from cig_robot.bonuses import Bonus
from cig_robot.errors import InputError
from cig_robot.integrations.sb3.recorder import Steps, hide_relabelled_goal
from cig_robot.ppo.wins import Wins


class ScoredSampling:
    """Stands in for the `sample` of a model's replay buffer, until `detach`."""

    def __init__(self, model: OffPolicyAlgorithm, bonus: Bonus[Any], weight: float) -> None:
        if bonus.needs_episodes:
            raise InputError(
                f"{type(bonus).__name__} rewards steps within an episode, and {type(model).__name__} "
                "replays them shuffled. Use PPO, or another bonus, such as CIG with no trail."
            )
        if isinstance(model.replay_buffer, NStepReplayBuffer):
            raise InputError("A bonus scores single steps, and n-step samples skip some. Use n_steps=1.")
        self._model, self._bonus, self._weight = model, bonus, weight
        self._buffer = cast(Any, model.replay_buffer)
        self._plain = functools.partial(type(self._buffer).sample, self._buffer)
        self._buffer.sample = self
        self._wins, self._fade = Wins(), 1.0

    def fade_with_wins(self, steps: Steps) -> None:
        """A replay keeps rare steps in view, and their full bonus would outbid the discount on a success."""
        reward, terminated, done = map(torch.from_numpy, (steps.reward, steps.terminated, steps.done))
        self._wins.add(reward.nan_to_num(0, 0, 0), terminated, done, reward.isfinite())
        self._fade = self._wins.bonus_weight().item()

    def detach(self) -> None:
        del self._buffer.sample

    def __reduce__(self) -> tuple[Any, ...]:
        """A buffer that is saved during training loads as a plain one."""
        return functools.partial, (self._plain.func, self._buffer)

    def __call__(self, batch_size: int, env: VecNormalize | None = None) -> Any:
        model, to_torch = self._model, self._buffer.to_torch
        batch = self._plain(batch_size, env=None)  # Raw, as the bonus observed it.
        fields = batch.observations, batch.actions, batch.next_observations, batch.rewards
        obs, action, next_obs, rewards = map_leaves(lambda tensor: tensor.numpy(force=True), fields)
        if env is not None:
            batch = batch._replace(
                observations=map_leaves(to_torch, env.normalize_obs(obs)),
                next_observations=map_leaves(to_torch, env.normalize_obs(next_obs)),
                rewards=to_torch(env.normalize_reward(rewards)),
            )
        bonus = self._bonus.score(self._seen(obs), self._taken(action), self._seen(next_obs))
        return batch._replace(
            rewards=batch.rewards + self._weight * self._fade * bonus.to(model.device)[:, None]
        )

    def _seen(self, obs: Any) -> Any:
        # The buffer gives a category one dimension more than its space has.
        return hide_relabelled_goal(self._model, copy_batch(self._model.observation_space, obs))

    def _taken(self, action: Any) -> Any:
        """The buffer holds actions flat, and rescaled to ±1."""
        space = self._model.action_space
        action = copy_batch(space, action)
        return self._model.policy.unscale_action(action) if isinstance(space, spaces.Box) else action
