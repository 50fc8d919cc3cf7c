"""Exact nearest-neighbour search among a fixed number of points."""

import math

import torch
from torch import Tensor, nn

from cig_robot.ops.nearest import nearest


class Neighbours(nn.Module):
    """Finds the distance to the `rank`-th nearest point. While it holds too few, the origin stands in."""

    # Each point p as (p, |p|²).
    points: Tensor

    def __init__(self, capacity: int, width: int, rank: int) -> None:
        super().__init__()
        self.rank = rank
        self.register_buffer("points", torch.zeros(max(capacity, rank), width + 1))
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
        """`[rows, rank]` points and their distances. A missing point is infinitely far."""
        found, distances = self._search(queries)
        return found, torch.where(self.points[found, -1].isinf(), math.inf, distances)

    def _search(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        found = nearest(queries, self.points, self.rank)
        near = self.points.index_select(0, found.flatten()).unflatten(0, found.shape)
        # The product cancels badly between close points, so the few that matter are measured again.
        return found, torch.linalg.vector_norm(near[..., :-1] - queries[:, None], dim=-1)
