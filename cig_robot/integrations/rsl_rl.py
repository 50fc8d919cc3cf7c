"""A bonus for rsl_rl's PPO, the trainer of Isaac Lab and mjlab."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from rsl_rl.algorithms import PPO
from rsl_rl.runners import OnPolicyRunner
from torch import Tensor

from cig_robot.bonuses import CIG, Bonus
from cig_robot.errors import InputError, suggestion
from cig_robot.integrations.shared import check_bonus, discount_weight

log = logging.getLogger(__name__)

CHECKPOINT_KEY = "bonus_state_dict"


def add_bonus(
    runner: OnPolicyRunner,
    kind: Callable[..., Bonus[Any]] = CIG,
    *,
    groups: Sequence[str] | None = None,
    **settings: Any,
) -> Bonus[Any]:
    """Make a bonus of this kind on the runner's device, and add it to training, logs and checkpoints.

    Call it before `runner.load` and `runner.learn`. The bonus sees the observation `groups`, by default
    the actor's. Other keywords, such as `scale`, go to the bonus.
    """
    if not isinstance(runner.alg, PPO):
        raise InputError(f"A bonus needs rsl_rl's PPO, and this runner has {type(runner.alg).__name__}.")
    if hasattr(runner.alg, "bonus"):
        raise InputError("This runner has a bonus already.")
    if isinstance(kind, Bonus):
        raise InputError(f"Pass the class, as in add_bonus(runner, {type(kind).__name__}, scale=0.5).")
    shapes = _group_shapes(runner, runner.cfg["obs_groups"]["actor"] if groups is None else groups)
    # Isaac Lab's and mjlab's wrappers clip actions only if this is set.
    limit = getattr(runner.env, "clip_actions", None) or np.inf
    bonus = kind(shapes, spaces.Box(-limit, limit, (runner.env.num_actions,)), runner.device, **settings)
    check_bonus(bonus)
    _Hooks(runner, bonus, list(shapes))
    runner.alg.bonus = bonus
    return bonus


def _group_shapes(runner: OnPolicyRunner, groups: Sequence[str]) -> dict[str, tuple[int, ...]]:
    stored = {group: tuple(rows.shape[2:]) for group, rows in runner.alg.storage.observations.items()}
    if isinstance(groups, str) or not groups:
        raise InputError(f"groups must be a list of observation groups, such as {list(stored)}.")
    for group in groups:
        if group not in stored:
            raise InputError(f"There is no observation group '{group}'. {suggestion(group, stored)}")
    return {group: stored[group] for group in groups}


class _Hooks:
    """Stands in for four methods of the runner's algorithm, so that a subclass of PPO keeps working."""

    def __init__(self, runner: OnPolicyRunner, bonus: Bonus[Any], groups: list[str]) -> None:
        self._runner, self._bonus, self._groups = runner, bonus, groups
        # Isaac Lab and mjlab multiply their rewards by the time step.
        time_step = getattr(getattr(runner.env, "unwrapped", None), "step_dt", 1.0)
        self._weight = discount_weight(runner.alg.gamma) * time_step
        self._final_obs: dict[int, dict[str, Tensor]] = {}
        self._plain = {}
        for hook in (self.process_env_step, self.compute_returns, self.save, self.load):
            self._plain[hook.__name__] = getattr(runner.alg, hook.__name__)
            setattr(runner.alg, hook.__name__, hook)

    def process_env_step(self, obs: Any, rewards: Tensor, dones: Tensor, extras: dict[str, Any]) -> Any:
        if (final_obs := extras.get("final_obs")) is not None:
            self._final_obs[self._runner.alg.storage.step] = {
                group: final_obs[group].to(self._runner.device, copy=True) for group in self._groups
            }
        return self._plain["process_env_step"](obs, rewards, dones, extras)

    def compute_returns(self, obs: Any) -> None:
        """Every rank comes here once for each rollout, so all of them observe and update equally often."""
        storage, logger = self._runner.alg.storage, self._runner.logger
        rewards = self._weight * self._bonus.observe(*self._rollout(obs))
        storage.rewards += rewards[..., None]
        figures = {"reward": rewards.mean(), **self._bonus.update()}
        if logger.writer is not None:
            # rsl_rl 5 logs only the keys of the first entry.
            named = {f"Bonus/{name}": value for name, value in figures.items()}
            logger.ep_extras[:1] = [dict(*logger.ep_extras[:1], **named)]
        self._plain["compute_returns"](obs)

    def save(self) -> dict[str, Any]:
        return {**self._plain["save"](), CHECKPOINT_KEY: self._bonus.state_dict()}

    def load(self, loaded_dict: dict[str, Any], load_cfg: dict[str, Any] | None, strict: bool) -> bool:
        if load_cfg is None or load_cfg.get("optimizer"):
            if CHECKPOINT_KEY in loaded_dict:
                self._bonus.load_state_dict(loaded_dict[CHECKPOINT_KEY])
            else:
                log.warning("This checkpoint holds no bonus, so the bonus starts untrained.")
        return self._plain["load"](loaded_dict, load_cfg, strict)

    def _rollout(self, last_obs: Any) -> tuple[Any, ...]:
        """The arguments of `observe`. An episode's last step is void unless its observation was given."""
        storage = self._runner.alg.storage
        obs = {group: storage.observations[group] for group in self._groups}
        next_obs = {group: torch.cat([rows[1:], last_obs[group][None]]) for group, rows in obs.items()}
        done = storage.dones[..., 0].bool()
        valid = ~done
        for step, final_obs in self._final_obs.items():
            valid[step] = True
            for group, rows in final_obs.items():
                ended = done[step].view(-1, *[1] * (rows.ndim - 1))
                next_obs[group][step] = torch.where(ended, rows, next_obs[group][step])
        self._final_obs.clear()
        return obs, storage.actions, next_obs, done, valid
