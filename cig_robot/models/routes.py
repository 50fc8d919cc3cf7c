"""The moves that have been made between places, and what lies ahead along them."""

import math

import torch
from torch import Tensor, nn

from cig_robot.models.graphs import graphed

# Each place keeps its most used exits.
EXITS = 8
# The longest route that is followed, in moves.
HORIZON = 256
# What a route loses for each step that it is expected to take, in nats.
STEP_COST = 0.001
# A place gains at most this many exits in one call.
_NEW_EXITS = 2
_MOVES_PER_LOOK = 8


class Routes(nn.Module):
    """A directed graph in fixed storage. An exit with no traffic does not exist."""

    exits: Tensor
    traffic: Tensor

    def __init__(self, places: int) -> None:
        super().__init__()
        self.register_buffer("exits", torch.zeros(places, EXITS, dtype=torch.int64))
        self.register_buffer("traffic", torch.zeros(places, EXITS))

    def add(self, start: Tensor, end: Tensor, moves: Tensor) -> None:
        """Count `moves` from each `start` to its `end`. A new exit replaces the least used."""
        moves = moves * (start != end)
        for _ in range(_NEW_EXITS):
            unknown = (moves > 0) & ~self._matches(start, end).any(1)
            if unknown.is_cpu and not unknown.any():
                break
            newcomer = torch.full_like(self.exits[:, 0], -1)
            newcomer = newcomer.scatter_reduce_(0, start, torch.where(unknown, end, -1), "amax")[:, None]
            slot, stays = self.traffic.argmin(1, keepdim=True), newcomer < 0
            self.exits.scatter_(1, slot, torch.where(stays, self.exits.gather(1, slot), newcomer))
            self.traffic.scatter_(1, slot, torch.where(stays, self.traffic.gather(1, slot), 1e-3))
        self.traffic.index_add_(0, start, self._matches(start, end) * moves[:, None])

    def merge(self, places: Tensor, heirs: Tensor) -> None:
        """Hand the moves from and to each of the distinct `places` to its heir, which may be itself."""
        renamed = torch.arange(len(self.exits), device=heirs.device).index_copy_(0, places, heirs)
        self.exits.copy_(renamed[self.exits])
        handed = self.traffic[places] * (places != heirs)[:, None]
        self.traffic.index_add_(0, places, -handed)
        self.add(heirs.repeat_interleave(EXITS), self.exits[places].flatten(), handed.flatten())

    @graphed
    def prospects(self, worth: Tensor, visits: Tensor) -> Tensor:
        """For each place, the most that any route from it offers: its end's `worth`, less its cost.

        An exit taken on one visit in n costs n steps. A move that was luck, or a place mistaken for
        another, therefore stops leading anywhere once the agent has failed to repeat it.
        """
        tries = (visits[:, None] / self.traffic).clamp(min=1)
        costs = torch.where(self.traffic > 0, STEP_COST * tries, math.inf).flatten()
        starts, ends = torch.arange(len(costs), device=costs.device) // EXITS, self.exits.flatten()
        # Only a CPU can look at values for free, to leave out missing exits and to stop early.
        if costs.is_cpu:
            existing = costs.isfinite().nonzero()[:, 0]
            starts, ends, costs = starts[existing], ends[existing], costs[existing]
        best = worth.clone()
        for _ in range(HORIZON // _MOVES_PER_LOOK):
            before = best.clone()
            for _ in range(_MOVES_PER_LOOK):
                best.scatter_reduce_(0, starts, best.index_select(0, ends).sub_(costs), "amax")
            if best.is_cpu and best.equal(before):
                break
        return best

    def _matches(self, start: Tensor, end: Tensor) -> Tensor:
        return (self.exits.index_select(0, start) == end[:, None]) & (self.traffic.index_select(0, start) > 0)
