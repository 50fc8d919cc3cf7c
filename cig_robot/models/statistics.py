"""Running statistics. Rows are weighted out, never removed, so no shape depends on the data."""

import math

import torch
from torch import Tensor, nn

from cig_robot.models.per_world import PerWorld


def masked_mean(values: Tensor, valid: Tensor) -> Tensor:
    """The mean where `valid`, of the same shape, is true; 0 if it is true nowhere."""
    return torch.where(valid, values, 0).sum() / valid.sum().clamp(min=1)


def finite_rows(*tensors: Tensor) -> Tensor:
    """Where every column of every `[..., columns]` tensor is finite."""
    return torch.stack([(tensor * 0).sum(-1) for tensor in tensors]).sum(0) == 0


class Moments(nn.Module):
    """Mean and variance of each column. Every running statistic merges through here.

    With a `memory`, old rows fade by a factor of e for each that many new ones.
    """

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, size: int, memory: float = math.inf) -> None:
        super().__init__()
        self.memory = memory
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("variance", torch.zeros(size, dtype=torch.float64))

    def add(self, rows: Tensor, valid: Tensor) -> None:
        """Merge the valid rows of a finite `[..., size]` tensor."""
        rows, weights = rows.reshape(-1, len(self.mean)).double(), valid.flatten().double()
        added = weights.sum()
        weights /= added.clamp(min=1)
        mean = weights @ rows
        variance = weights @ (rows - mean).square_()
        self.count.mul_(torch.exp(-added / self.memory)).add_(added)
        share, gap = added / self.count.clamp(min=1), mean - self.mean
        self.variance.lerp_(variance, share).add_(share * (1 - share) * gap.square())
        self.mean.lerp_(mean, share)

    def mean_square(self) -> Tensor:
        return self.variance + self.mean.square()


class Normaliser(nn.Module):
    """Centres, scales and clips columns. What it does changes only on `refresh`."""

    # A channel that has never moved must not magnify rounding errors.
    MIN_STD = 1e-4

    centre: Tensor
    gain: Tensor

    def __init__(self, size: int, clip: float = 5.0) -> None:
        super().__init__()
        self.clip = clip
        self.moments = Moments(size)
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("gain", torch.ones(size))

    def add(self, rows: Tensor, valid: Tensor) -> None:
        self.moments.add(rows, valid)

    def refresh(self) -> None:
        self.centre.copy_(self.moments.mean)
        gain = self.moments.variance.sqrt().clamp(min=self.MIN_STD).reciprocal()
        self.gain.copy_(torch.where(self.moments.count > 1, gain, 1))

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.centre).mul_(self.gain).clamp_(-self.clip, self.clip)


class ReturnSize(nn.Module):
    """The root mean square of a reward's discounted sum, followed along time in each world."""

    def __init__(self, gamma: float, memory: float = math.inf) -> None:
        super().__init__()
        self.gamma = gamma
        self.moments = Moments(1, memory)
        # The discounted sums of the reward and of 1. Their ratio is fair to a world's first steps.
        self.sums = PerWorld(torch.zeros(2, dtype=torch.float64))

    def add(self, reward: Tensor, valid: Tensor) -> None:
        """Take `[steps, worlds]` rewards, which are 0 where they are not valid."""
        terms = torch.stack([reward, valid], -1).double()
        decay = torch.where(valid, self.gamma, 1.0).double()[..., None]
        sums = self.sums.read(reward.shape[1])
        for term, factor in zip(terms, decay, strict=True):
            sums = term.addcmul_(sums, factor)
        self.sums.write(sums)
        self.moments.add(terms[..., 0] / terms[..., 1].clamp(min=1) / (1 - self.gamma), valid)

    def forward(self) -> Tensor:
        return self.moments.mean_square().sqrt().float().squeeze()
