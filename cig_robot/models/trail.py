"""Where each episode has been so far, and which steps take it somewhere else."""

import torch
from torch import Tensor, nn

from cig_robot.models.per_world import PerWorld
from cig_robot.models.statistics import Moments

# An episode remembers this many of its latest marks.
MARKS = 64
# The steps that a mark must take to count in full.
PACE = 4


class Trail(nn.Module):
    """A step that ends over `spacing` from every mark of its episode leaves a new one, and is fresh.

    Marks less than `PACE` steps apart count for less, by the square. Haste therefore earns less in all,
    and carrying an object beats throwing it.
    """

    def __init__(self, size: int, spacing: float) -> None:
        super().__init__()
        self.spacing = spacing
        self.marks = PerWorld(torch.zeros(MARKS, size))
        # The steps that the next mark will have taken, or 0 before an episode's first.
        self.waited = PerWorld(torch.zeros(()))
        self.latest = Moments(1)

    def forward(self, starts: Tensor, ends: Tensor, done: Tensor, valid: Tensor, remember: bool) -> Tensor:
        """Freshness from 0 to 1, for steps between `[steps, worlds, size]` points.

        Only `remember` changes state. A row that is not valid gives 0, but its `done` still counts.
        """
        worlds = done.shape[1]
        marks, waited = self.marks.read(worlds), self.waited.read(worlds)
        waits = []
        for start, end, ended, counts in zip(starts[:, :, None], ends[:, :, None], done, valid, strict=True):
            opening = counts & (waited == 0)
            marks = torch.where(opening[:, None, None], start, marks)
            waited += opening
            fresh = counts & ((marks - end).square_().sum(-1).amin(1) > self.spacing**2)
            waits.append(waited * fresh)
            marks = torch.where(fresh[:, None, None], torch.cat([end, marks[:, :-1]], 1), marks)
            waited.masked_fill_(fresh, 0).add_(counts).masked_fill_(ended, 0)
        freshness = torch.stack(waits).div_(PACE).clamp_(max=1).square_()
        if remember:
            self.latest.add(freshness, valid)
            self.marks.write(marks)
            self.waited.write(waited)
        return freshness

    def take_mean(self) -> Tensor:
        """The mean freshness of the steps remembered since the last call."""
        self.latest.fade(0)
        return self.latest.mean[0].float()
