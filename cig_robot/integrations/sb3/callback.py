"""The callback that ties a bonus to an algorithm."""

from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from cig_robot.bonuses import Bonus
from cig_robot.integrations.sb3.checkpoint import share_checkpoint
from cig_robot.integrations.sb3.recorder import Recorder
from cig_robot.integrations.sb3.replay import ScoredSampling
from cig_robot.integrations.shared import ROWS_PER_UPDATE, check_bonus, discount_weight


class BonusCallback(BaseCallback):
    """Adds a bonus to what the algorithm learns from, trains it, and saves it with the model.

    PPO and A2C get it on each rollout. SAC, TD3, DDPG and DQN get it on each batch that they sample.
    """

    model: Any

    def __init__(self, bonus: Bonus[Any]) -> None:
        super().__init__()
        check_bonus(bonus)
        self.bonus = bonus

    def _on_training_start(self) -> None:
        self._weight = discount_weight(self.model.gamma)
        self._recorder = Recorder(self.model)
        share_checkpoint(self.model, self.bonus)
        replays = isinstance(self.model, OffPolicyAlgorithm)
        self._sampling = ScoredSampling(self.model, self.bonus, self._weight) if replays else None

    def _on_step(self) -> bool:
        step = self.locals
        action = step["actions" if self._sampling else "clipped_actions"]
        self._recorder.add(action, step["new_obs"], step["rewards"], step["dones"], step["infos"])
        if self._sampling and self._recorder.rows >= ROWS_PER_UPDATE:
            self._observe()
        return True

    def _on_rollout_end(self) -> None:
        if not self._sampling:
            buffer = self.model.rollout_buffer
            buffer.rewards += self._observe()
            # The advantages were computed just before this call, without the bonus.
            buffer.compute_returns_and_advantage(self.locals["values"], self.locals["dones"])

    def _on_training_end(self) -> None:
        if self._recorder.rows:
            self._observe()
        if self._sampling:
            self._sampling.detach()

    def _observe(self) -> Any:
        """Show the bonus the latest steps, let it learn if that is due, and return their rewards."""
        steps = self._recorder.take()
        paid = self.bonus.observe(steps.obs, steps.action, steps.next_obs, steps.done, steps.valid)
        rewards = self._weight * paid.numpy(force=True)
        if self._sampling:
            self._sampling.fade_with_wins(steps)
        figures = self.bonus.update() if self.bonus.fresh_rows() >= ROWS_PER_UPDATE else {}
        for name, value in {"reward": rewards.mean(), **figures}.items():
            self.logger.record(f"bonus/{name}", float(value))
        return rewards
