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
        self.visits = torch.zeros(reachable.shape, dtype=torch.int64, device=reachable.device)
        self._total = reachable.sum()

    def record(self, cells: Tensor, counted: Tensor) -> None:
        """Add a visit to each flat index in `cells` where `counted`, with as many entries, is true."""
        self.visits.view(-1).index_add_(0, cells.flatten(), counted.flatten().long())

    def visited(self) -> Tensor:
        """How many reachable cells have been visited."""
        return (self.visits.bool() & self.reachable).count_nonzero()

    def fraction(self) -> Tensor:
        return self.visited() / self._total
