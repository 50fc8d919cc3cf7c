"""How the actor's outputs become actions, for continuous and for discrete spaces.

Both kinds draw samples as action columns, and the space decodes those for the environment.
Only `mode` and the samplers take the actor's outputs as they are. The rest take them `normalised`.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from cig_robot.models.randomness import Randomness
from cig_robot.spaces import Choices, Levers


class Gaussian(nn.Module):
    """Independent normals around the outputs. Samples are clipped only on their way out."""

    MIN_LOG_STD = -5.0

    def __init__(self, actions: Levers, initial_std: float) -> None:
        super().__init__()
        self.bounded = actions.bounded
        self.log_std = nn.Parameter(torch.full((actions.size,), math.log(initial_std)))

    def constrain(self, widest: Tensor) -> None:
        """Keep the spread in range. Clipped actions would let entropy grow for nothing."""
        self.log_std.detach().clamp_(min=self.MIN_LOG_STD).clamp_(max=widest.log())

    def normalised(self, outputs: Tensor) -> Tensor:
        return outputs

    def mode(self, outputs: Tensor) -> Tensor:
        return outputs

    def sample(self, outputs: Tensor, random: Randomness) -> Tensor:
        return torch.addcmul(outputs, random.normal(*outputs.shape), self.log_std.exp())

    def sample_uniform(self, outputs: Tensor, random: Randomness) -> Tensor:
        return random.uniform(*outputs.shape) * 2 - 1

    def log_prob(self, outputs: Tensor, sample: Tensor) -> Tensor:
        distance = ((sample - outputs) * torch.exp(-self.log_std)).square().sum(-1)
        return -0.5 * distance - (self.log_std + 0.5 * math.log(2 * math.pi)).sum()

    def uniform_log_prob(self, sample: Tensor) -> Tensor:
        return torch.where(sample.abs().amax(-1) <= 1, -sample.shape[-1] * math.log(2), -math.inf)

    def entropy(self, outputs: Tensor) -> Tensor:
        """Per action dimension."""
        return (self.log_std.mean() + 0.5 * math.log(2 * math.pi * math.e)).expand(outputs.shape[:-1])

    def saturation(self, outputs: Tensor) -> Tensor:
        """How far the means lie past the bounds, where every sample would be clipped alike."""
        return ((outputs.abs() - 1).relu() * self.bounded).square().mean(-1)

    def effort(self, sample: Tensor) -> Tensor:
        """The square of each entry of the action taken."""
        return torch.where(self.bounded, sample.clamp(-1, 1), sample).square()

    def deviation(self, outputs: Tensor, sample: Tensor) -> Tensor:
        """A sample less its expected value."""
        return sample - outputs

    def variance_of(self, slopes: Tensor, outputs: Tensor) -> Tensor:
        """The exact variance of `slopes · sample`."""
        return (slopes * self.log_std.exp()).square().sum(-1)


class Categorical(nn.Module):
    """One independent choice for each entry of the action. The outputs are their logits."""

    def __init__(self, actions: Choices) -> None:
        super().__init__()
        self.actions = actions
        self._options: list[int] = actions.options.tolist()

    def constrain(self, widest: Tensor) -> None:
        """Any logits are allowed."""

    def normalised(self, outputs: Tensor) -> Tensor:
        """The logits as log-probabilities."""
        return self._by_choice(outputs, lambda logits: logits.log_softmax(-1))

    def mode(self, outputs: Tensor) -> Tensor:
        return self.actions.one_hot(self._by_choice(outputs, lambda logits: logits.argmax(-1, keepdim=True)))

    def sample(self, outputs: Tensor, random: Randomness) -> Tensor:
        negated_gumbel = random.uniform(*outputs.shape).log_().neg_().log_()
        return self.mode(outputs - negated_gumbel)

    def sample_uniform(self, outputs: Tensor, random: Randomness) -> Tensor:
        return self.mode(random.uniform(*outputs.shape))

    def log_prob(self, outputs: Tensor, sample: Tensor) -> Tensor:
        return (outputs * sample).sum(-1)

    def uniform_log_prob(self, sample: Tensor) -> Tensor:
        return sample.new_full(sample.shape[:-1], -sum(map(math.log, self._options)))

    def entropy(self, outputs: Tensor) -> Tensor:
        """Per action dimension."""
        return (outputs.exp() * outputs).sum(-1) / -len(self._options)

    def saturation(self, outputs: Tensor) -> Tensor:
        """The cross-entropy from uniform choices. Unlike entropy, it lifts a choice that died out."""
        return -outputs.mean(-1)

    def effort(self, sample: Tensor) -> Tensor:
        """No choice is larger than another."""
        return sample.new_zeros(*sample.shape[:-1], len(self._options))

    def deviation(self, outputs: Tensor, sample: Tensor) -> Tensor:
        """A sample less its expected value."""
        return sample - outputs.exp()

    def variance_of(self, slopes: Tensor, outputs: Tensor) -> Tensor:
        """The exact variance of `slopes · sample`."""
        weighted = outputs.exp() * slopes
        means = self._by_choice(weighted, lambda part: part.sum(-1, keepdim=True))
        return ((weighted * slopes).sum(-1) - means.square().sum(-1)).clamp(min=0)

    def _by_choice(self, columns: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
        if len(self._options) == 1:
            return function(columns)
        return torch.cat([function(part) for part in columns.split(self._options, -1)], -1)
