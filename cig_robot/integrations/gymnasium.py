"""A bonus for any trainer that takes a Gymnasium vector environment."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from cig_envs.autoreset import autoreset_mode, protect_final_obs, reached
from cig_envs.contract import FAULT_KEY
from cig_envs.nested import copy_batch, map_leaves
from cig_robot.bonuses import Bonus
from cig_robot.errors import InputError
from cig_robot.integrations.shared import ROWS_PER_UPDATE, check_bonus, discount_weight


class BonusWrapper(VectorWrapper):
    """Adds a bonus to the rewards and trains it, in any autoreset mode. `gamma` is the learner's discount.

    `info["bonus"]` is what was added, and `figures` holds those of the bonus's last update. While
    `training` is false, the bonus is paid but learns nothing.
    """

    def __init__(self, env: VectorEnv, bonus: Bonus[Any], *, gamma: float = 0.99) -> None:
        if not isinstance(env, VectorEnv):
            raise InputError(f"Expected a vector environment, such as gym.make_vec gives, not {env!r}.")
        check_bonus(bonus)
        super().__init__(env)
        self.bonus = bonus
        self.training = True
        self.figures: dict[str, float] = {}
        self._weight = discount_weight(gamma)
        self._mode = autoreset_mode(env)
        protect_final_obs(env)
        self._obs: Any = None
        self._actions: Any = None
        self._ended = np.ones(self.num_envs, dtype=bool)
        # Void steps count too, so that ranks which step together update together.
        self._rows_since_update = 0

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        # Gymnasium removes the mask from the options that it is given.
        restarted = np.array((options or {}).get("reset_mask", np.ones(self.num_envs, dtype=bool)))
        obs, info = self.env.reset(seed=seed, options=options)
        cut = restarted & ~self._ended
        if cut.any() and self.bonus.needs_episodes and self._actions is not None:
            self._pay(self._obs, done=cut, valid=np.zeros_like(cut))  # A void step ends their memory.
        self._obs = copy_batch(self.single_observation_space, obs)
        self._ended &= ~restarted
        return obs, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._obs is None:
            raise InputError("Call reset on the BonusWrapper before step.")
        self._actions = np.array(actions)
        obs, reward, terminated, truncated, info = self.env.step(actions)
        done, valid = np.logical_or(terminated, truncated), ~self._ended
        valid &= ~_faults(info, self.num_envs)
        bonus = self._pay(reached(self.single_observation_space, self._mode, obs, done, info), done, valid)
        self._obs = copy_batch(self.single_observation_space, obs)
        self._ended = done & (self._mode != AutoresetMode.SAME_STEP)
        if self.training:
            self._learn_if_due()
        info = {**info, "bonus": bonus, "_bonus": np.ones(self.num_envs, dtype=bool)}
        return obs, reward + bonus, terminated, truncated, info

    def state_dict(self) -> dict[str, Any]:
        """The bonus and its place between updates, to put in the trainer's checkpoint."""
        return {"bonus": self.bonus.state_dict(), "rows_since_update": self._rows_since_update}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.bonus.load_state_dict(state["bonus"])
        self._rows_since_update = state["rows_since_update"]

    def _pay(self, next_obs: Any, done: np.ndarray, valid: np.ndarray) -> np.ndarray:
        step = map_leaves(lambda array: array[None], (self._obs, self._actions, next_obs, done, valid))
        rewards = (self.bonus.observe if self.training else self.bonus.score)(*step)
        return self._weight * rewards[0].numpy(force=True)

    def _learn_if_due(self) -> None:
        self._rows_since_update += self.num_envs
        if self._rows_since_update >= ROWS_PER_UPDATE:
            self._rows_since_update = 0
            self.figures = {name: float(value) for name, value in self.bonus.update().items()}


def _faults(info: dict[str, Any], worlds: int) -> np.ndarray:
    """Where one of our environments diverged. With same-step autoreset, that step's info is the final one."""
    nowhere = np.zeros(worlds, dtype=bool)
    return info.get(FAULT_KEY, nowhere) | info.get("final_info", {}).get(FAULT_KEY, nowhere)
