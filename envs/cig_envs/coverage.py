"""Which states a run has visited. For reports only: no learner reads it."""

import torch
from torch import Tensor


class Coverage:
    """Visit counts on a grid of states.

    `reachable` marks the cells that count. Its last two dimensions are the rows and columns of the
    map that plots draw; any before them are summed away there.
    """

    def __init__(self, reachable: Tensor) -> None:
        self.reachable = reachable
        self.visits = torch.zeros_like(reachable, dtype=torch.int64)

    def record(self, cells: Tensor, counted: Tensor) -> None:
        """Add a visit to each flat index in `cells` where `counted`, of the same shape, is true."""
        self.visits.view(-1).index_add_(0, cells.flatten(), counted.flatten().long())

    def visited(self) -> Tensor:
        """How many reachable cells have been visited."""
        return ((self.visits > 0) & self.reachable).sum()

    def fraction(self) -> Tensor:
        return self.visited() / self.reachable.sum()
