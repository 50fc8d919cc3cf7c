"""What a world model sees and predicts."""

import torch
from torch import Tensor

from cig_robot.bonuses.base import Transitions
from cig_robot.bonuses.learned import LearnedBonus, LearnedT
from cig_robot.models.statistics import Normaliser


class DynamicsBonus(LearnedBonus[LearnedT]):
    """A bonus whose model maps the normalised observation and action to the normalised change."""

    needs_context = True

    def _build(self) -> None:
        self.input_size = self.observations.size + self.actions.size
        # Contact is rare and far from the mean, and is what a world model has most to learn about.
        self.normalise_obs.clip = 40
        self.normalise_change = Normaliser(self.observations.size, clip=60)
        super()._build()

    def _inputs(self, obs: Tensor, action: Tensor) -> Tensor:
        return torch.cat([self.normalise_obs(obs), self.normalise_action(action)], -1)

    def _targets(self, obs: Tensor, next_obs: Tensor) -> Tensor:
        return self.normalise_change(next_obs - obs)

    def _raw_reward(self, batch: Transitions, remember: bool, ordered: bool) -> Tensor:
        if remember:
            self.normalise_change.add(batch.next_obs - batch.obs, batch.valid)
        return super()._raw_reward(batch, remember, ordered)

    def _learn(self) -> dict[str, Tensor]:
        self.normalise_change.refresh()
        return super()._learn()
