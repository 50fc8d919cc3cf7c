"""A fixed store of the latest rows."""

import torch
from torch import Tensor, nn


class Ring(nn.Module):
    rows: Tensor
    added: Tensor

    def __init__(self, capacity: int, width: int) -> None:
        super().__init__()
        self.capacity = capacity
        # Unwanted rows go to a spare slot at the end, which spares a data-dependent shape.
        self.register_buffer("rows", torch.zeros(capacity + 1, width))
        self.register_buffer("added", torch.zeros((), dtype=torch.int64))

    def add(self, rows: Tensor, wanted: Tensor) -> None:
        """Append the wanted rows of a `[..., width]` tensor, in order."""
        wanted = wanted.flatten()
        position = self.added + wanted.cumsum(0) - 1
        self.added += wanted.sum()
        kept = wanted & (position >= self.added - self.capacity)
        slots = torch.where(kept, position % self.capacity, self.capacity)
        self.rows.index_copy_(0, slots, rows.reshape(-1, self.rows.shape[1]))
        self.rows[-1] = 0

    def clear(self) -> None:
        self.rows.zero_()
        self.added.zero_()

    def held(self) -> Tensor:
        """How many rows it holds. They fill the first slots, and the others are zero."""
        return self.added.clamp(max=self.capacity)

    def slots(self, quantiles: Tensor, latest: Tensor) -> Tensor:
        """Of the rows at `quantiles`, from 0 up to 1, of the `latest` ones, counting back from the newest."""
        age = (quantiles * latest.minimum(self.held())).long()
        return (self.added - 1 - age) % self.capacity

    def take(self, slots: Tensor) -> Tensor:
        return nn.functional.embedding(slots, self.rows)
