"""A fixed store that stands for every row it was ever given."""

import torch
from torch import Tensor, nn

from cig_robot.models.randomness import Randomness


class Reservoir(nn.Module):
    """Each row so far is equally likely to be held. `arrivals` numbers them from 1, and is 0 where empty."""

    rows: Tensor
    arrivals: Tensor
    added: Tensor

    def __init__(self, capacity: int, width: int) -> None:
        super().__init__()
        self.capacity = capacity
        # Rows that are not kept go to a spare slot at the end, which spares a data-dependent shape.
        self.register_buffer("rows", torch.zeros(capacity + 1, width))
        self.register_buffer("arrivals", torch.zeros(capacity + 1, dtype=torch.int64))
        self.register_buffer("added", torch.zeros((), dtype=torch.int64))

    def add(self, rows: Tensor, wanted: Tensor, random: Randomness) -> None:
        """Offer the wanted rows of a `[..., width]` tensor, in order."""
        wanted = wanted.flatten()
        arrivals = self.added + wanted.cumsum(0)
        self.added += wanted.sum()
        drawn = (random.uniform(len(wanted), dtype=torch.float64) * arrivals).long()
        slots = torch.where(arrivals <= self.capacity, arrivals - 1, drawn.clamp(max=self.capacity))
        slots = torch.where(wanted, slots, self.capacity)
        # Where several rows draw one slot, the last has it, as if they had come one by one.
        self.arrivals.scatter_reduce_(0, slots, arrivals, "amax")
        slots = torch.where(self.arrivals[slots] == arrivals, slots, self.capacity)
        self.rows.index_copy_(0, slots, rows.flatten(0, -2))
        self.rows[-1] = 0
        self.arrivals[-1] = 0
