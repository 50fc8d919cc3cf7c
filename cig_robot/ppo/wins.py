"""How often episodes end in a success, and how much exploring that leaves room for."""

import torch
from torch import Tensor, nn

from cig_robot.models import ranks
from cig_robot.models.statistics import Moments, masked_mean

# A win pays this many typical steps or more, so that a walker's fall on an ordinary step is none.
MIN_PRIZE = 3
# This share of the episodes so far is carried over to the next update.
KEPT = 0.8
# What is left when every episode is won.
LAST_BONUS_WEIGHT, LAST_STD = 0.1, 0.15


class Wins(nn.Module):
    """Reads wins from the reward alone, so a hidden task has none."""

    # The most that a step has charged, and the most that one has paid.
    extremes: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.share, self.opening = Moments(1), Moments(1)
        self.register_buffer("extremes", torch.tensor([-torch.inf, -torch.inf]))

    def add(self, reward: Tensor, terminated: Tensor, done: Tensor, valid: Tensor) -> None:
        """An episode is won if it stops on a prize, or if it ends on the best pay and that must be earned."""
        signed = torch.where(valid, torch.stack([-reward, reward]), -torch.inf)
        torch.maximum(self.extremes, ranks.max_(signed.amax((1, 2))), out=self.extremes)
        self.opening.fade(KEPT)
        self.opening.add(reward[1:], done[:-1] & valid[1:])
        charged, paid = self.extremes
        # Where episodes open on it, the best pay only means that nothing has gone wrong.
        earned = (self.opening.count > 0) & (self.opening.mean < (paid - charged) / 2)
        best = earned & (reward >= paid)
        prize = terminated & (reward > MIN_PRIZE * masked_mean(reward.abs(), valid))
        self.share.fade(KEPT)
        self.share.add(prize | best, done & valid)

    def bonus_weight(self) -> Tensor:
        """Endless novelty could otherwise outbid the discount on a success."""
        return 1 - (1 - LAST_BONUS_WEIGHT) * self.share.mean.float()

    def widest_std(self) -> Tensor:
        """A sparse reward hardly narrows the noise, which then spoils a precise task."""
        return 1 - (1 - LAST_STD) * self.share.mean.float()
