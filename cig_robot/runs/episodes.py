"""Returns, lengths and successes of episodes, gathered from whole rollouts."""

import torch
from torch import Tensor, nn

from cig_robot.models.ring import Ring

FIGURES = ("episode_return", "episode_length", "success_rate")


class Episodes(nn.Module):
    """Reports the means over the `window` episodes that ended last."""

    running: Tensor
    # Worlds whose present episode was cut short, and so says nothing of the policy.
    cut: Tensor

    def __init__(self, worlds: int, window: int) -> None:
        super().__init__()
        self.ended = Ring(window, len(FIGURES))
        self.register_buffer("running", torch.zeros(worlds, 2, dtype=torch.float64))
        self.register_buffer("cut", torch.zeros(worlds, dtype=torch.bool))

    def add(self, reward: Tensor, success: Tensor, done: Tensor, valid: Tensor, counted: Tensor) -> None:
        """Take `[steps, worlds]` tensors. An episode is reported if its last step is `counted`."""
        totals = torch.stack([torch.where(valid, reward, 0), valid], -1).double()
        going_on = (~done).double()[..., None]
        running = self.running
        for total, keep in zip(totals, going_on, strict=True):
            running = total.add_(running) * keep
        self.running.copy_(running)
        whole = ~self.cut | (done.cumsum(0) > 1)
        self.cut &= ~done.any(0)
        self.ended.add(torch.cat([totals, success[..., None]], -1).float(), done & counted & whole)

    def figures(self) -> dict[str, Tensor]:
        """NaN until an episode has ended."""
        return dict(zip(FIGURES, self.ended.rows.sum(0) / self.ended.held(), strict=True))
