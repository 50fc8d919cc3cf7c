"""How often episodes end in a success, and how much exploring that leaves room for."""

import torch
from torch import Tensor, nn

from cig_robot.models import ranks
from cig_robot.models.statistics import Moments, masked_mean

# A win pays this many typical steps or more, so that a walker's fall on an ordinary step is none.
MIN_PRIZE = 3
# These shares of the episodes and of the steps so far are carried over to the next update.
KEPT, STEPS_KEPT = 0.8, 0.95
# What is left when every episode is won.
LAST_BONUS_WEIGHT, LAST_STD = 0.1, 0.15
# Luck in fewer episodes than this share is ignored.
RARE_LUCK = 0.01


class Wins(nn.Module):
    """Reads wins from the reward alone, so a hidden task has none."""

    # The most that a step has charged, and the most that one has paid.
    extremes: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.share, self.opening_pay = Moments(1), Moments(1)
        # The shares of steps that open an episode, that open one on the best pay, and that rise to it.
        self.events = Moments(3)
        self.register_buffer("extremes", torch.tensor([-torch.inf, -torch.inf]))

    def add(self, reward: Tensor, terminated: Tensor, done: Tensor, valid: Tensor) -> None:
        """An episode is won if it stops on a prize, or if it ends on the best pay and that is a goal."""
        signed = torch.where(valid, torch.stack([-reward, reward]), -torch.inf)
        best_before = self.extremes[1].clone()
        torch.maximum(self.extremes, ranks.max_(signed.amax((1, 2))), out=self.extremes)
        best, opens = reward >= self.extremes[1], done[:-1]
        self.opening_pay.fade(KEPT)
        self.opening_pay.add(reward[1:], opens & valid[1:])
        # What was counted against a lesser best says nothing of this one.
        self.events.fade(STEPS_KEPT * (self.extremes[1] == best_before))
        self.events.add(
            torch.stack([opens, opens & best[1:], ~(opens | best[:-1]) & best[1:]], -1), valid[1:]
        )
        prize = terminated & (reward > MIN_PRIZE * masked_mean(reward.abs(), valid))
        self.share.fade(KEPT)
        self.share.add(prize | (best & self._best_is_a_goal()), done & valid)

    def _best_is_a_goal(self) -> Tensor:
        """Where most episodes open near it, the best pay only means that nothing has gone wrong."""
        charged, paid = self.extremes
        return (self.opening_pay.count > 0) & (self.opening_pay.mean[0] < (paid - charged) / 2)

    def task_weight(self) -> Tensor:
        """Episodes that begin at the goal teach the agent to touch nothing, until it earns as many."""
        openings, lucky, earned = self.events.mean.float()
        matters = self._best_is_a_goal() & (lucky > 0)
        return torch.where(matters, (earned + RARE_LUCK * openings) / lucky, 1).clamp(max=1)

    def bonus_weight(self) -> Tensor:
        """Endless novelty could otherwise outbid the discount on a success."""
        return 1 - (1 - LAST_BONUS_WEIGHT) * self.share.mean.float()

    def widest_std(self) -> Tensor:
        """A sparse reward hardly narrows the noise, which then spoils a precise task."""
        return 1 - (1 - LAST_STD) * self.share.mean.float()
