"""How far apart two noisy readings of one state can lie."""

import torch
from torch import Tensor, nn

from cig_robot.models.ring import Ring

# They are at most this many times as far apart as this quantile of such pairs.
FACTOR, QUANTILE = 2.25, 0.02


class Grain(nn.Module):
    """Without noise, some steps go nowhere or some end right on a known place. With it, none does either."""

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.latest = Ring(steps, 3)

    def add(self, length: Tensor, from_place: Tensor, blur: Tensor, counted: Tensor) -> None:
        """Of each step: its length, how far from a place it ends, and how much distance is forgiven there."""
        self.latest.add(torch.stack([length, from_place.nan_to_num(posinf=0), blur], 1), counted)

    def forward(self) -> Tensor:
        """The distance, beyond what is forgiven anyway. It is 0 until there are steps."""
        rows = self.latest.rows[:-1]
        held = torch.arange(len(rows), device=rows.device) < self.latest.held()
        length, from_place, blur = torch.where(held[:, None], rows, torch.nan).nanquantile(QUANTILE, 0)
        return (FACTOR * length.minimum(from_place) - blur).nan_to_num_(0)
