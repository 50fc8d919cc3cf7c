"""The policy, and the critic that PPO trains beside it."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from cig_robot.models.distributions import Categorical, Gaussian
from cig_robot.models.images import ImageEncoder, PixelNormaliser
from cig_robot.models.networks import Perceptron
from cig_robot.models.randomness import Randomness
from cig_robot.models.statistics import Normaliser
from cig_robot.settings import PolicySettings
from cig_robot.spaces import Levers, ObservationColumns, SpaceLike, action_columns

IMAGE_FEATURES = 128


class _Network(nn.Module):
    """A perceptron, behind convolutions if there are images."""

    def __init__(
        self,
        observations: ObservationColumns,
        hidden: Sequence[int],
        outputs: int,
        gain: float,
        followers: int = 0,
    ) -> None:
        super().__init__()
        self.encoder = ImageEncoder(observations, IMAGE_FEATURES) if observations.images else None
        self.perceptron = Perceptron((self.encoder or observations).size, hidden, outputs, gain, followers)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.perceptron(self.encoder(inputs) if self.encoder else inputs)

    def ignore(self, columns: Tensor) -> None:
        """Zero the weights on these columns, a mask over all but the pixels."""
        weight, _ = self.perceptron.layers()[0]
        inputs = torch.arange(weight.shape[1], device=weight.device)
        weight[:, (inputs[self.encoder.kept] if self.encoder else inputs)[columns]] = 0

    def last_layer(self) -> tuple[Tensor, Tensor]:
        """The `[features, outputs]` weight and the `[outputs]` bias, as views to write to."""
        weight, bias = self.perceptron.layers()[-1]
        return weight[0], bias[0, 0]


class Policy(nn.Module):
    """Everything between a raw observation and an action, its normaliser included.

    With `epsilon`, that share of the samples is uniform. `log_prob` is then the mixture's, which is
    the policy that really acted, so PPO stays on-policy.
    """

    def __init__(
        self,
        observation_space: SpaceLike,
        action_space: SpaceLike,
        settings: PolicySettings,
        device: torch.device,
        epsilon: float = 0.0,
    ) -> None:
        super().__init__()
        self.observations = ObservationColumns(observation_space, device)
        self.actions = action_columns(action_space, device)
        self.epsilon = epsilon
        columns = self.observations
        self.normaliser = PixelNormaliser(columns) if columns.images else Normaliser(columns.size)
        self.actor = _Network(columns, settings.hidden, self.actions.size, gain=0.01)
        self.distribution = (
            Gaussian(self.actions, settings.initial_std)
            if isinstance(self.actions, Levers)
            else Categorical(self.actions)
        )
        self.to(device)

    @torch.no_grad()
    def forward(self, obs: Any, random: Randomness | None = None) -> Tensor:
        """Actions in the environment's units: sampled with `random`, else the most likely ones."""
        columns = self.observations.encode(obs)
        sample = self.sample(columns, random) if random else self.distribution.mode(self._outputs(columns))
        return self.actions.decode(sample)

    def sample(self, columns: Tensor, random: Randomness) -> Tensor:
        outputs = self._outputs(columns)
        sample = self.distribution.sample(outputs, random)
        if self.epsilon:
            explores = random.uniform(*outputs.shape[:-1], 1) < self.epsilon
            sample = torch.where(explores, self.distribution.sample_uniform(outputs, random), sample)
        return sample

    def log_prob(self, outputs: Tensor, sample: Tensor) -> Tensor:
        log_prob = self.distribution.log_prob(outputs, sample)
        if not self.epsilon:
            return log_prob
        uniform = self.distribution.uniform_log_prob(sample) + math.log(self.epsilon)
        return torch.logaddexp(log_prob + math.log(max(1 - self.epsilon, 1e-30)), uniform)

    def _outputs(self, columns: Tensor) -> Tensor:
        # A faulty world must still get a legal action.
        return self.actor(self.normaliser(columns).nan_to_num_())


class Critic(nn.Module):
    """A value head for the task, one for the bonus, and a Q head.

    Q is linear in the action's columns around the value: `Q = V + slopes · (action − its mean)`.
    That is a free value for each discrete action, and the first-order term for continuous ones.
    """

    def __init__(self, observations: ObservationColumns, hidden: Sequence[int], action_size: int) -> None:
        super().__init__()
        self._widths = [2, action_size]
        # From zero, a head that is never paid stays exactly silent.
        self.network = _Network(observations, hidden, sum(self._widths), gain=0, followers=action_size)

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        """`[..., 2]` values, of the task and of the bonus, and Q's slopes."""
        return self.network(inputs).split_with_sizes(self._widths, -1)
