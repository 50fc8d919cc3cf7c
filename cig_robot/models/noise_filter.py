"""Finds the directions of an observation that nothing predicts, and removes them, with the goals."""

import math

import torch
from torch import Tensor, nn

from cig_robot.models import ranks
from cig_robot.models.statistics import Moments, Normaliser
from cig_robot.ops.perceptrons import Layout, perceptrons

# A direction is kept whole below the first unexplained share, and removed whole above the second.
UNEXPLAINED = (0.85, 0.93)
# Longer observations are filtered in blocks of neighbouring channels, so the cost stays linear.
MAX_BLOCK = 256
# In units of a channel's variance. Directions that hardly vary count as explained, and stay.
RIDGE = 1e-4


class NoiseFilter(nn.Module):
    """A linear filter, fitted to how well the next observation follows from the last and a forecast.

    It works on directions, not channels, so noise may share its channels with signal. What is
    removed is removed exactly, since scaling the reward would magnify any leak.
    """

    peak: Tensor
    # For each block, the filter as one linear layer: a row for each channel, and then the biases.
    layers: Tensor
    # Channels that differ between episodes and never move within one, such as a goal.
    given: Tensor
    # The share of each channel that passes.
    channel_weights: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.blocks = math.ceil(size / MAX_BLOCK)
        self.width = math.ceil(size / self.blocks)
        self.moments = Moments(self.blocks, 3 * self.width, covariance=True)
        self._layout = Layout((self.width, self.width), self.width)
        self.register_buffer("peak", torch.zeros(self.blocks, self.width))
        self.register_buffer("layers", torch.eye(self.width + 1, self.width).repeat(self.blocks, 1, 1))
        self.register_buffer("given", torch.zeros(size, dtype=torch.bool))
        self.register_buffer("channel_weights", torch.ones(size))

    def forward(self, obs: Tensor) -> Tensor:
        rows, layers = self._split(obs).transpose(0, 1), self.layers.flatten(1)
        if not obs.is_cpu:  # Trainers often allow TF32, whose rounding would drown a step's small change.
            rows, layers = rows.double(), layers.double()
        clean = perceptrons(rows, layers, self._layout).to(obs.dtype)
        return clean.transpose(0, 1).flatten(1)[:, : self.size].view_as(obs)

    def add(self, obs: Tensor, forecast: Tensor, next_obs: Tensor, valid: Tensor) -> None:
        self.moments.add(torch.cat([self._split(part) for part in (obs, forecast, next_obs)], -1), valid)
        jumps = self._split((next_obs - obs).abs_() * valid[..., None])
        torch.maximum(self.peak, ranks.max_(jumps.amax(0)), out=self.peak)

    def refresh(self, fresh_share: Tensor) -> None:
        """Fit the filter. `fresh_share` of all rows so far came since the last fit."""
        known = 2 * self.width
        covariance = self.moments.variance
        std = covariance.diagonal(dim1=1, dim2=2).sqrt().clamp(min=Normaliser.MIN_STD)
        correlation = covariance / (std[:, :, None] * std[:, None])
        ridge = RIDGE * torch.eye(3 * self.width, dtype=std.dtype, device=std.device)
        # The factor's last rows split the next observation's spread into what is explained and the rest.
        factor = torch.linalg.cholesky_ex(correlation + ridge).L[:, known:]
        # Each channel's largest jump counts as explained once, so a rare event is not yet noise.
        benefit = (self.peak / std[:, known:]).square() / self.moments.count.clamp(min=1) + 10 * RIDGE
        whole = torch.linalg.cholesky_ex(factor @ factor.mT + benefit.diag_embed()).L
        rest = torch.linalg.solve_triangular(whole, factor[..., known:], upper=False)
        shares, directions = torch.linalg.eigh(rest @ rest.mT)
        low, high = UNEXPLAINED
        removed = ((shares - low) / (high - low)).clamp(0, 1)
        unwhiten = std[:, known:, None] * whole
        readers = torch.linalg.solve_triangular(unwhiten.mT, directions, upper=True)
        removal = (readers * removed[:, None]) @ (unwhiten @ directions).mT
        given = (self.peak == 0) & (std[:, known:] > Normaliser.MIN_STD)
        self.given.copy_(given.flatten()[: self.size])
        identity = torch.eye(self.width, dtype=std.dtype, device=std.device)
        passing = (identity - removal) * ~(given[:, None] | given[..., None])
        centre = self.moments.mean[:, None, known:]
        self.layers.copy_(torch.cat([passing, centre - centre @ passing], 1))
        self.channel_weights.copy_(passing.diagonal(dim1=1, dim2=2).flatten()[: self.size].clamp(0, 1))
        # Early forecasts are poor, so they fade; but slowly, so noise stays known once it is avoided.
        self.moments.fade(1 - fresh_share / 2)

    def _split(self, rows: Tensor) -> Tensor:
        """`[rows, blocks, width]`, padded with zeros."""
        missing = self.blocks * self.width - self.size
        padded = nn.functional.pad(rows, (0, missing)) if missing else rows
        return padded.reshape(-1, self.blocks, self.width)
