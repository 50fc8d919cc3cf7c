"""Settings of the bonuses that CIG is compared with."""

from dataclasses import dataclass

from cig_robot.settings.bonus import LearnedSettings
from cig_robot.settings.checked import Checked


@dataclass(frozen=True, kw_only=True)
class ICMSettings(LearnedSettings):
    """The Intrinsic Curiosity Module."""


@dataclass(frozen=True, kw_only=True)
class RNDSettings(LearnedSettings):
    """Random Network Distillation."""


@dataclass(frozen=True, kw_only=True)
class VIMESettings(LearnedSettings):
    """Variational Information Maximizing Exploration."""


@dataclass(frozen=True, kw_only=True)
class RE3Settings(Checked):
    """Random Encoders for Efficient Exploration."""


@dataclass(frozen=True, kw_only=True)
class DisagreementSettings(LearnedSettings):
    """Exploration by an ensemble's disagreement."""


@dataclass(frozen=True, kw_only=True)
class E3BSettings(LearnedSettings):
    """Exploration via Elliptical Episodic Bonuses."""
