"""The unit in which the task's reward is learnt."""

import torch
from torch import Tensor, nn

from cig_robot.models.statistics import Moments, ReturnSize

# A rare success therefore weighs up to ten times its pay.
MIN_UNIT = 0.1
# At full weight, a task that has only charged so far teaches the agent to stand still before it can pay.
COSTS_ONLY_WEIGHT = 0.1
# The share of the reward's variance that costs may leave unexplained, and still be all there is.
_ROUNDING = 1e-4


class TaskUnit(nn.Module):
    """The size of the task's return, and ten times that while its reward has been nothing but costs.

    A cost is a penalty that the environment declares, or a weighted sum of the squared actions.
    """

    def __init__(self, gamma: float, action_size: int) -> None:
        super().__init__()
        self.size = ReturnSize(gamma)
        self.moments = Moments(action_size + 2, covariance=True)

    def add(self, reward: Tensor, penalty: Tensor, effort: Tensor, valid: Tensor, done: Tensor) -> None:
        """`effort` is `[steps, worlds, action_size]`, and the rest are `[steps, worlds]`."""
        self.size.add(reward, valid, done)
        self.moments.add(torch.cat([effort, torch.stack([reward - penalty, reward], -1)], -1).double(), valid)

    def forward(self) -> Tensor:
        covariance = self.moments.variance
        ridge = 1e-12 * torch.eye(len(covariance) - 1, dtype=covariance.dtype, device=covariance.device)
        unexplained = torch.linalg.cholesky_ex(covariance[:-1, :-1] + ridge).L[-1, -1].square()
        costs_only = unexplained < _ROUNDING * covariance[-1, -1]
        return self.size().clamp(min=MIN_UNIT) / torch.where(costs_only, COSTS_ONLY_WEIGHT, 1)
