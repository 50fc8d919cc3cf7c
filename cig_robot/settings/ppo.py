"""Settings of the policy and of the algorithm that trains it."""

from dataclasses import dataclass
from typing import Annotated

from cig_robot.settings.batches import BatchRows
from cig_robot.settings.checked import Checked, Discount, Positive, Range, Share, Weight, Width


@dataclass(frozen=True, kw_only=True)
class PolicySettings(Checked):
    """The actor and the critic."""

    hidden: tuple[Width, ...] = (128, 128)
    """Widths of the hidden layers of each."""
    initial_std: Annotated[float, Range(0.01, 1)] = 0.6
    """Starting noise of continuous actions, where their range is −1 to 1."""
    epsilon: Share = 0.1
    """Chance of a uniform random action. Only --bonus epsilon-greedy uses it."""


@dataclass(frozen=True, kw_only=True)
class ActionKindSettings(Checked):
    pace: Positive
    """Multiplies learning_rate and target_kl."""
    bonus_gamma: Discount
    """Discount of the bonus."""
    bonus_lambda: Share
    """gae_lambda for the bonus."""
    entropy_weight: Weight
    """Weight of the policy's entropy, taken per action dimension."""
    saturation_weight: Weight
    """Weight of the loss that keeps every discrete action possible, and continuous means in bounds."""


DISCRETE = ActionKindSettings(
    pace=2.0, bonus_gamma=0.96, bonus_lambda=0.78, entropy_weight=0.0, saturation_weight=0.1
)
# Contact pays within a few steps. An entropy bonus would widen the noise until no task is done precisely.
CONTINUOUS = ActionKindSettings(
    pace=1.0, bonus_gamma=0.95, bonus_lambda=0.85, entropy_weight=0.0, saturation_weight=1.0
)


@dataclass(frozen=True, kw_only=True)
class PPOSettings(Checked):
    """Proximal Policy Optimisation."""

    rollout_steps: Annotated[int, Range(1, 65_536)] = 32
    """Steps of each environment between updates."""
    epochs: Annotated[int, Range(1, 1000)] = 2
    minibatch_size: BatchRows = 0
    """Rows in each gradient step. 0 follows the rollout: 256 for 2,048 rows, 512 for 4,096."""
    learning_rate: Positive = 1e-3
    """The critic's rate, and the one that the actor starts with."""
    target_kl: Weight = 0.02
    """The actor's rate adapts, up to 3 times its start, to move the policy this far. 0 fixes the rate."""
    gamma: Discount = 0.99
    """Discount of the task's reward."""
    gae_lambda: Share = 0.95
    planned_gamma: Discount = 0.8
    """bonus_gamma for a bonus that plans the way itself, as CIG does when actions are discrete."""
    planned_lambda: Share = 0.5
    """bonus_lambda for such a bonus."""
    clip: Positive = 0.2
    """How far the probability ratio may move from 1 before it stops paying."""
    max_grad_norm: Positive = 1.0
    discrete: ActionKindSettings = DISCRETE
    """These apply when actions are discrete."""
    continuous: ActionKindSettings = CONTINUOUS
    """These apply when actions are continuous."""
