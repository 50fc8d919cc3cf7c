"""Running statistics. Rows are weighted out, never removed, so no shape depends on the data."""

import torch
from torch import Tensor, nn

from cig_robot.models import ranks
from cig_robot.models.per_world import PerWorld
from cig_robot.ops.scatter import scatter

LARGEST_VALUE = 1e15


def masked_mean(values: Tensor, valid: Tensor) -> Tensor:
    """The mean where `valid`, of the same shape, is true; 0 if it is true nowhere."""
    return torch.where(valid, values, 0).sum() / valid.sum().clamp(min=1)


def usable_rows(*tensors: Tensor) -> Tensor:
    """Where no column of any `[..., columns]` tensor is NaN, infinite or too large to square."""
    return torch.stack([tensor.abs().amax(-1) for tensor in tensors]).amax(0) < LARGEST_VALUE


class Moments(nn.Module):
    """Mean and variance of each column. Every running statistic merges through here.

    With `covariance`, `variance` is a matrix over the last dimension of `shape`.
    """

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, *shape: int, covariance: bool = False) -> None:
        super().__init__()
        self.covariance = covariance
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("variance", self._square(self.mean))

    def add(self, rows: Tensor, valid: Tensor) -> None:
        """Merge the valid rows of a finite `[..., *shape]` tensor, and those of every other rank."""
        rows, valid = rows.reshape(-1, *self.mean.shape), valid.flatten()
        mean, spread = scatter(rows, valid, diagonal=not self.covariance)
        added = valid.sum(dtype=torch.float64)
        if ranks.count() > 1:
            own, own_mean, added = added, mean, ranks.sum_(added.clone())
            mean = ranks.sum_(own * own_mean) / added.clamp(min=1)
            spread = ranks.sum_((spread + own * self._square(own_mean - mean)).contiguous())
        self.count += added
        share, gap = added / self.count.clamp(min=1), mean - self.mean
        self.variance.lerp_(spread / added.clamp(min=1), share).add_(share * (1 - share) * self._square(gap))
        self.mean.lerp_(mean, share)

    def fade(self, factor: Tensor | float) -> None:
        """Count the rows so far for less."""
        self.count *= factor

    def _square(self, row: Tensor) -> Tensor:
        return row[..., None] * row[..., None, :] if self.covariance else row.square()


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
        self.centre[:], self.gain[:] = self._fitted()

    def _fitted(self) -> tuple[Tensor, Tensor]:
        gain = self.moments.variance.sqrt().clamp(min=self.MIN_STD).reciprocal()
        return self.moments.mean.float(), torch.where(self.moments.count > 1, gain, 1).float()

    def constants(self) -> Tensor:
        """Which of the whitened columns have come out as nothing but 0, near enough."""
        return self.moments.variance.sqrt() < self.MIN_STD / 100

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.centre).mul_(self.gain).clamp_(-self.clip, self.clip)

    def restore(self, rows: Tensor) -> Tensor:
        return torch.addcdiv(self.centre, rows, self.gain)


class ReturnSize(nn.Module):
    """The root mean square of a reward's discounted sum, followed along time in each world."""

    def __init__(self, gamma: float) -> None:
        super().__init__()
        self.gamma = gamma
        self.moments = Moments(1)
        self.sums = PerWorld(torch.zeros(2, dtype=torch.float64))  # Of the reward, and of 1.

    def add(self, reward: Tensor, valid: Tensor, done: Tensor | None = None) -> None:
        """Take `[steps, worlds]` rewards, which are 0 where they are not valid.

        Sums start again after `done`. Without it the stream is endless, and a sum with a short past
        is scaled up to what a long one would give.
        """
        terms = torch.stack([reward, valid], -1).double()
        carry = torch.where(valid, self.gamma, 1.0) * (1 if done is None else ~done)
        sums = self.sums.read(reward.shape[1])
        for term, factor in zip(terms, carry[..., None], strict=True):
            sums = term.add_(sums) * factor
        self.sums.write(sums)
        returns, weights = terms.unbind(-1)
        self.moments.add(
            returns / (weights.clamp(min=1) * (1 - self.gamma)) if done is None else returns, valid
        )

    def fade(self, factor: Tensor) -> None:
        """Count the past so far for less, in an endless stream."""
        self.moments.fade(factor)
        self.sums.value.mul_(factor)

    def forward(self) -> Tensor:
        return (self.moments.variance + self.moments.mean.square()).sqrt().float().squeeze()
