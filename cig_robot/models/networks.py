"""Multi-layer perceptrons, alone and in ensembles."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from cig_robot.ops.ensemble import gaussians
from cig_robot.ops.perceptrons import Layout, perceptrons

# Activations of this many rows stay in a processor's cache.
_CPU_CHUNK_ROWS = 1024
_GPU_CHUNK_ROWS = 2**17


class _Perceptrons(nn.Module):
    """The last `followers` outputs learn from the hidden features, and do not shape them."""

    def __init__(self, members: int, widths: tuple[int, ...], followers: int) -> None:
        super().__init__()
        self.layout = Layout(widths, widths[-1] - followers)
        self.weights = nn.Parameter(torch.zeros(members, self.layout.size()))

    def layers(self) -> list[tuple[Tensor, ...]]:
        """Each layer's weight and bias, as views to write to."""
        return self.layout.layers(self.weights.detach())


class Perceptron(_Perceptrons):
    """`[..., inputs]` to `[..., outputs]`. It starts orthogonal, with `gain` in the last layer."""

    def __init__(
        self, inputs: int, hidden: Sequence[int], outputs: int, gain: float = 1.0, followers: int = 0
    ) -> None:
        super().__init__(1, (inputs, *hidden, outputs), followers)
        for (weight, _), each in zip(self.layers(), [math.sqrt(2)] * len(hidden) + [gain], strict=True):
            nn.init.orthogonal_(weight[0], each)

    def forward(self, x: Tensor) -> Tensor:
        outputs = perceptrons(x.reshape(-1, x.shape[-1]), self.weights, self.layout)
        return outputs.view(*x.shape[:-1], self.layout.widths[-1])


class Ensemble(_Perceptrons):
    """Independent perceptrons.

    They take `[members, rows, inputs]`, or `[rows, inputs]` to show all of them the same rows.
    """

    def __init__(
        self,
        members: int,
        inputs: int,
        hidden: Sequence[int],
        outputs: int,
        gain: float = 1.0,
        followers: int = 0,
    ) -> None:
        super().__init__(members, (inputs, *hidden, outputs), followers)
        for (weight, _), each in zip(self.layers(), [1.0] * len(hidden) + [gain], strict=True):
            weight.copy_(torch.randn(weight.shape) * each / math.sqrt(weight.shape[1]))

    def forward(self, x: Tensor) -> Tensor:
        return perceptrons(x, self.weights, self.layout)


class GaussianEnsemble(Ensemble):
    """Members that predict a mean and a log-variance for each output."""

    def __init__(
        self, members: int, inputs: int, hidden: Sequence[int], outputs: int, *, variance_follows: bool
    ) -> None:
        super().__init__(members, inputs, hidden, 2 * outputs, 0.1, outputs if variance_follows else 0)
        _, bias = self.layers()[-1]
        bias[..., outputs:] = -1

    def predict(self, x: Tensor, *, central: bool = False) -> tuple[Tensor, Tensor]:
        """Means and log-variances of the members, or of one `central` network with their mean weights."""
        weights = self.weights.mean(0, keepdim=True) if central else self.weights
        return gaussians(x, weights, self.layout)


def squared_error(prediction: Tensor, target: Tensor) -> Tensor:
    """Of each entry, in one operation."""
    return nn.functional.mse_loss(prediction, target, reduction="none")


def in_chunks(function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """Apply a function of rows to `[rows, ...]` inputs, a cache-sized piece at a time."""
    rows = _CPU_CHUNK_ROWS if inputs[0].is_cpu else _GPU_CHUNK_ROWS
    pieces = zip(*(tensor.split(rows) for tensor in inputs), strict=True)
    return torch.cat([function(*piece) for piece in pieces])
