"""Settings of the policy and of the algorithm that trains it."""

from dataclasses import dataclass
from typing import Annotated

from cig_robot.settings.checked import Checked, Discount, Positive, Range, Rows, Share, Weight, Width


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
class PPOSettings(Checked):
    """Proximal Policy Optimisation."""

    rollout_steps: Annotated[int, Range(1, 65_536)] = 32
    """Steps of each environment between updates."""
    epochs: Annotated[int, Range(1, 1000)] = 2
    minibatch_size: Rows = 256
    learning_rate: Positive = 1e-3
    """The critic's rate, and the one that the actor starts with."""
    target_kl: Weight = 0.02
    """The actor's rate adapts, up to 3 times its start, to move the policy this far. 0 fixes the rate."""
    gamma: Discount = 0.99
    """Discount of the task's reward."""
    bonus_gamma: Discount = 0.99
    """Discount of the bonus."""
    gae_lambda: Share = 0.95
    clip: Positive = 0.2
    """How far the probability ratio may move from 1 before it stops paying."""
    entropy_weight: Weight = 0.04
    """Weight of the policy's entropy, taken per action dimension."""
    max_grad_norm: Positive = 1.0
