"""Settings of the bonuses that CIG is compared with."""

from dataclasses import dataclass
from typing import Annotated

from cig_robot.settings.bonus import LearnedSettings
from cig_robot.settings.checked import Checked, Positive, Range, Share, Width

MemoryRows = Annotated[int, Range(32, 2**20)]


@dataclass(frozen=True, kw_only=True)
class EncoderSettings(LearnedSettings):
    """Settings of a bonus that compares observations by their features."""

    features: Width = 64
    """Features that an observation is encoded to."""


@dataclass(frozen=True, kw_only=True)
class ICMSettings(EncoderSettings):
    """The Intrinsic Curiosity Module."""

    forward_weight: Share = 0.2
    """Weight of the forward model's loss. The inverse model's has the rest."""


@dataclass(frozen=True, kw_only=True)
class RNDSettings(EncoderSettings):
    """Random Network Distillation."""

    learning_rate: Positive = 3e-3


@dataclass(frozen=True, kw_only=True)
class VIMESettings(LearnedSettings):
    """Variational Information Maximizing Exploration."""

    replay_share: Share = 1.0
    prior_std: Positive = 0.5
    """Spread of the prior over each weight."""
    noise_std: Positive = 0.3
    """Spread of the likelihood, in normalised units."""
    median_updates: Annotated[int, Range(1, 10_000)] = 10
    """Updates over which the median that divides the reward is averaged."""


@dataclass(frozen=True, kw_only=True)
class RE3Settings(Checked):
    """Random Encoders for Efficient Exploration."""

    hidden: tuple[Width, ...] = (128, 128)
    """Widths of the random encoder's hidden layers."""
    features: Width = 50
    """Random features in which distances are measured."""
    neighbour: Annotated[int, Range(1, 32)] = 3
    """Which nearest neighbour's distance is paid."""
    past_size: MemoryRows = 4096
    """Observations kept as a uniform sample of the whole past."""
    latest_size: MemoryRows = 2048
    """Latest observations kept beside them."""


@dataclass(frozen=True, kw_only=True)
class DisagreementSettings(LearnedSettings):
    """Exploration by an ensemble's disagreement."""

    replay_share: Share = 0.5
    members: Annotated[int, Range(2, 32)] = 5
    """World models in the ensemble."""


@dataclass(frozen=True, kw_only=True)
class E3BSettings(EncoderSettings):
    """Exploration via Elliptical Episodic Bonuses."""

    ridge: Positive = 3.0
    """An episode's covariance starts as this times the identity."""
