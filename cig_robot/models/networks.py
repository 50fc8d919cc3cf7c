"""Multi-layer perceptrons, alone and in ensembles."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn

LayerT = TypeVar("LayerT", nn.Linear, nn.Conv2d)

# Activations of this many rows stay in a processor's cache.
_CPU_CHUNK_ROWS = 512
_GPU_CHUNK_ROWS = 2**17


def orthogonal(layer: LayerT, gain: float) -> LayerT:
    assert layer.bias is not None
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def linear(inputs: int, outputs: int, gain: float = 1.0) -> nn.Linear:
    return orthogonal(nn.Linear(inputs, outputs), gain)


def hidden_layers(inputs: int, hidden: Sequence[int]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for fan_in, fan_out in itertools.pairwise((inputs, *hidden)):
        layers += [linear(fan_in, fan_out, math.sqrt(2)), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


def mlp(inputs: int, hidden: Sequence[int], outputs: int, gain: float = 1.0) -> nn.Sequential:
    return hidden_layers(inputs, hidden).append(linear((inputs, *hidden)[-1], outputs, gain))


class MemberLinear(nn.Module):
    """One linear layer for each member: `[members, rows, inputs]` to `[members, rows, outputs]`."""

    def __init__(self, members: int, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(members, inputs, outputs) * gain / math.sqrt(inputs))
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x, self.weight)


class Ensemble(nn.Module):
    """Independent perceptrons that run as one batched product for each layer.

    They take `[members, rows, inputs]`, or `[rows, inputs]` to show all of them the same rows.
    """

    def __init__(
        self, members: int, inputs: int, hidden: Sequence[int], outputs: int, gain: float = 1.0
    ) -> None:
        super().__init__()
        self.members = members
        widths = (inputs, *hidden)
        self.hidden = nn.ModuleList(MemberLinear(members, *pair) for pair in itertools.pairwise(widths))
        self.mean = MemberLinear(members, widths[-1], outputs, gain)

    def features(self, x: Tensor) -> Tensor:
        x = x.expand(self.members, -1, -1)
        for layer in self.hidden:
            x = layer(x).relu_()
        return x

    def forward(self, x: Tensor) -> Tensor:
        return self.mean(self.features(x))


class GaussianEnsemble(Ensemble):
    """Members that also predict the log-variance of each output."""

    def __init__(self, members: int, inputs: int, hidden: Sequence[int], outputs: int) -> None:
        super().__init__(members, inputs, hidden, outputs, gain=0.1)
        self.log_var = MemberLinear(members, (inputs, *hidden)[-1], outputs, gain=0.1)
        nn.init.constant_(self.log_var.bias, -1)

    def predict(self, x: Tensor, *, detach_variance: bool = False) -> tuple[Tensor, Tensor]:
        """Means and log-variances. With `detach_variance`, the variance shapes no shared feature."""
        features = self.features(x)
        log_var = self.log_var(features.detach() if detach_variance else features)
        # A clamp, with a much cheaper gradient.
        return self.mean(features), nn.functional.hardtanh(log_var, -math.inf, 20)


def squared_error(prediction: Tensor, target: Tensor) -> Tensor:
    """Of each entry, in one operation."""
    return nn.functional.mse_loss(prediction, target, reduction="none")


def in_chunks(function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """Apply a function of rows to `[rows, ...]` inputs, a cache-sized piece at a time."""
    rows = _CPU_CHUNK_ROWS if inputs[0].is_cpu else _GPU_CHUNK_ROWS
    pieces = zip(*(tensor.split(rows) for tensor in inputs), strict=True)
    return torch.cat([function(*piece) for piece in pieces])
