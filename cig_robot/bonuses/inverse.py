"""Features that keep what the agent's actions change, for ICM and E3B."""

from typing import TypeVar

import torch
from torch import Tensor

from cig_robot.bonuses.learned import LearnedBonus, Sample
from cig_robot.models.distributions import Categorical
from cig_robot.models.networks import Perceptron
from cig_robot.settings.baselines import EncoderSettings
from cig_robot.spaces import Choices

EncoderT = TypeVar("EncoderT", bound=EncoderSettings)


class InverseBonus(LearnedBonus[EncoderT]):
    """A bonus whose encoder learns by naming the action between two observations."""

    def _build_networks(self) -> None:
        hidden, features = self.settings.hidden, self.settings.features
        self.encoder = Perceptron(self.observations.selected_size, hidden, features)
        self.inverse_model = Perceptron(2 * features, hidden[-1:], self.actions.size)
        self.choices = Categorical(self.actions) if isinstance(self.actions, Choices) else None

    def _encode(self, obs: Tensor) -> Tensor:
        return self.encoder(self.observations.selected(self.normalise_obs(obs)))

    def _encode_both(self, obs: Tensor, next_obs: Tensor) -> tuple[Tensor, ...]:
        return self._encode(torch.stack([obs, next_obs]).flatten(0, 1)).chunk(2)

    def _inverse_loss(self, sample: Sample, features: Tensor, next_features: Tensor) -> Tensor:
        """Negative log-likelihood per entry of the action: a softmax's, or a unit Gaussian's."""
        # The change is the same input as the pair, but a small step no longer drowns in the state.
        outputs = self.inverse_model(torch.cat([features, next_features - features], -1))
        if self.choices:
            log_prob = self.choices.log_prob(self.choices.normalised(outputs), sample.action)
            return -log_prob.mean() / self.actions.count
        return torch.nn.functional.mse_loss(outputs, self.normalise_action(sample.action)) / 2
