"""Exact nearest-neighbour search among a fixed number of points."""

import math

import torch
from torch import Tensor, nn

# `topk` is slow and `amin` is fast, so the search first narrows to the nearest groups of this many points.
_GROUP_SIZE = 32
# Distances held at once: what stays in a processor's cache, and what keeps a GPU busy.
_CPU_DISTANCES = 2**19
_GPU_DISTANCES = 2**26


class Neighbours(nn.Module):
    """Finds the distance to the `rank`-th nearest point. While it holds too few, the origin stands in."""

    # Each point p as (p, |p|²). Its product with (−2q, 1) orders the points by their distance from q.
    points: Tensor

    def __init__(self, capacity: int, width: int, rank: int) -> None:
        super().__init__()
        self.rank = rank
        self._groups = max(math.ceil(capacity / _GROUP_SIZE), rank)
        self.register_buffer("points", torch.zeros(self._groups * _GROUP_SIZE, width + 1))
        self.points[:, -1] = math.inf

    def hold(self, points: Tensor, present: Tensor) -> None:
        """Replace the points with the present rows of a `[capacity, width]` tensor."""
        slots = self.points[: len(points)]
        slots[:, :-1] = torch.where(present[:, None], points, 0)
        slots[:, -1] = torch.where(present, points.square().sum(-1), math.inf)

    def forward(self, queries: Tensor) -> Tensor:
        """`[rows]` distances for `[rows, width]` queries."""
        return self._search(queries)[1].amax(-1)

    def nearest(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """`[rows, rank]` points and their distances, in no order. A missing point is infinitely far."""
        found, distances = self._search(queries)
        return found, torch.where(self.points[found, -1].isinf(), math.inf, distances)

    def _search(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        rows = max((_CPU_DISTANCES if queries.is_cpu else _GPU_DISTANCES) // len(self.points), 1)
        lifted = nn.functional.pad(-2 * queries, (0, 1), value=1)
        found = torch.cat([self._nearest(piece) for piece in lifted.split(rows)])
        near = self.points.index_select(0, found.flatten()).unflatten(0, found.shape)
        # The product cancels badly between close points, so the few that matter are measured again.
        return found, torch.linalg.vector_norm(near[..., :-1] - queries[:, None], dim=-1)

    def _nearest(self, lifted: Tensor) -> Tensor:
        order = (lifted @ self.points.T).view(-1, _GROUP_SIZE, self._groups)
        groups = self._least(order.amin(1))
        best = self._least(order.gather(2, groups[:, None].expand(-1, _GROUP_SIZE, -1)).flatten(1))
        return best // self.rank * self._groups + groups.gather(1, best % self.rank)

    def _least(self, rows: Tensor) -> Tensor:
        if self.rank == 1:
            return rows.argmin(1, keepdim=True)
        return rows.topk(self.rank, largest=False, sorted=False).indices
