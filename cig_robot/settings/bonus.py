"""Settings that bonuses share."""

from dataclasses import dataclass
from typing import Annotated

from cig_robot.settings.batches import BatchRows
from cig_robot.settings.checked import Checked, Positive, Range, Rows, Share, Weight, Width

Passes = Annotated[float, Range(0.001, 1000)]


@dataclass(frozen=True, kw_only=True)
class ScaleSettings(Checked):
    """How much the bonus is worth beside the task."""

    scale: Weight = 0.5
    """The bonus's typical discounted return, beside the task's reward."""
    half_life: Annotated[int, Range(0)] = 0
    """Steps in which the scale halves. 0 keeps it constant."""


@dataclass(frozen=True, kw_only=True)
class LearnedSettings(Checked):
    """Settings of a bonus that trains a network."""

    hidden: tuple[Width, ...] = (128, 128)
    """Widths of the hidden layers."""
    learning_rate: Positive = 1e-3
    batch_size: BatchRows = 0
    """Rows in each gradient step. 0 follows the rows observed since the last update, as PPO's does."""
    passes: Passes = 1.0
    """Rows trained on for each new row."""
    replay_share: Share = 0.0
    """Share of each batch drawn from the whole replay buffer. The rest is new since the last update."""
    replay_size: Rows = 65_536
    """Rows that the replay buffer holds, as far as they fit in 512 MiB."""
