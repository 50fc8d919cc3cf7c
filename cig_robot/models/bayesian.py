"""A perceptron with an independent Gaussian belief about each weight."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from cig_robot.models.randomness import Randomness

# Adam moves a parameter by about its learning rate, which is too slow for a log-spread to follow the data.
_LOG_STD_GAIN = 10.0
_INITIAL_STD = 0.01


class BayesianNetwork(nn.Module):
    """Its beliefs are flat vectors, and so is any set of weights that it runs with."""

    def __init__(self, inputs: int, hidden: Sequence[int], outputs: int) -> None:
        super().__init__()
        pairs = list(itertools.pairwise((inputs, *hidden, outputs)))
        parts = []
        for fan_in, fan_out in pairs:
            parts += [torch.randn(fan_in * fan_out) / math.sqrt(fan_in), torch.zeros(fan_out)]
        self._sizes = [len(part) for part in parts]
        self.mean = nn.Parameter(torch.cat(parts))
        self.spread = nn.Parameter(torch.full_like(self.mean, math.log(_INITIAL_STD) / _LOG_STD_GAIN))

    def std(self) -> Tensor:
        return (self.spread * _LOG_STD_GAIN).exp()

    def divergence(self, prior_std: float) -> Tensor:
        """KL from the beliefs to a prior centred on zero."""
        log_ratio = self.spread * (2 * _LOG_STD_GAIN) - 2 * math.log(prior_std)
        return 0.5 * ((log_ratio.expm1() - log_ratio).sum() + self.mean.dot(self.mean) / prior_std**2)

    def forward(self, x: Tensor, random: Randomness) -> Tensor:
        """The outputs for `[rows, inputs]`, under one draw of the weights."""
        weights = torch.addcmul(self.mean, self.std(), random.normal(len(self.mean)))
        return self.activations(x, weights)[-1]

    def activations(self, x: Tensor, weights: Tensor) -> list[Tensor]:
        """The input of each layer, and then the output."""
        *hidden, (matrix, bias) = self._layers(weights)
        values = [x]
        for hidden_matrix, hidden_bias in hidden:
            values.append(torch.addmm(hidden_bias, values[-1], hidden_matrix).relu_())
        return [*values, torch.addmm(bias, values[-1], matrix)]

    def information_gain(self, x: Tensor, target: Tensor, draw: Tensor) -> Tensor:
        """For each row alone, the KL by which one Newton step on ½|output − target|² moves the beliefs.

        That is ½ gᵀH⁻¹g, with the gradient taken at the weights μ + σ × `draw`, and H the KL's own
        Hessian: 1/σ² for a mean and 2/σ² for a spread. A weight's gradient is its input times its
        output's error, so the sum over a layer is one matrix product of their squares.
        """
        std = self.std()
        weights = torch.addcmul(self.mean, std, draw)
        inverse_curvature = std.square() * (1 + draw.square() / 2)
        *inputs, output = self.activations(x, weights)
        layers = list(zip(inputs, self._layers(weights), self._layers(inverse_curvature), strict=True))
        error, gain = output - target, x.new_zeros(len(x))
        for value, (matrix, _), (of_matrix, of_bias) in reversed(layers):
            gain += torch.addmm(of_bias, value.square(), of_matrix).mul_(error).mul_(error).sum(-1)
            if value is not x:
                error = (error @ matrix.T).mul_(value.sign())
        return gain / 2

    def _layers(self, flat: Tensor) -> list[tuple[Tensor, Tensor]]:
        parts = flat.split(self._sizes)
        pairs = zip(parts[::2], parts[1::2], strict=True)
        return [(matrix.view(-1, len(bias)), bias) for matrix, bias in pairs]
