"""How often episodes end in a success, and how much exploring that leaves room for."""

from torch import Tensor, nn

from cig_robot.models.statistics import Moments, masked_mean

# A win pays this many typical steps or more, so that a walker's fall on an ordinary step is none.
MIN_PRIZE = 3
# This share of the episodes so far is carried over to the next update.
KEPT = 0.8
# What is left when every episode is won.
LAST_BONUS_WEIGHT, LAST_STD = 0.1, 0.15


class Wins(nn.Module):
    """Reads wins from the reward alone, so a hidden task has none."""

    def __init__(self) -> None:
        super().__init__()
        self.share = Moments(1)

    def add(self, reward: Tensor, terminated: Tensor, done: Tensor, valid: Tensor) -> None:
        self.share.fade(KEPT)
        self.share.add(terminated & (reward > MIN_PRIZE * masked_mean(reward.abs(), valid)), done & valid)

    def bonus_weight(self) -> Tensor:
        """Endless novelty could otherwise outbid the discount on a success."""
        return 1 - (1 - LAST_BONUS_WEIGHT) * self.share.mean.float()

    def widest_std(self) -> Tensor:
        """A sparse reward hardly narrows the noise, which then spoils a precise task."""
        return 1 - (1 - LAST_STD) * self.share.mean.float()
