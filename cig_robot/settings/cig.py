"""Settings of Curiosity as Information Gain."""

from dataclasses import dataclass
from typing import Annotated, Literal

from cig_robot.settings.bonus import LearnedSettings
from cig_robot.settings.checked import Positive, Range, Rows, Share


@dataclass(frozen=True, kw_only=True)
class CIGSettings(LearnedSettings):
    """Curiosity as Information Gain."""

    replay_share: Share = 0.5
    replay_size: Rows = 131_072
    members: Annotated[int, Range(2, 32)] = 5
    """World models in the ensemble."""
    estimator: Literal["moment", "bhattacharyya", "kl"] = "moment"
    """Estimator of the mixture's entropy."""
    mean_loss: Literal["squared", "likelihood"] = "squared"
    """What trains the members' means."""
    resolution: Positive = 1.0
    """Variance added to every prediction, in normalised units. Smaller differences do not count."""
    channel_weights: bool = True
    """Ignore observation channels that nothing predicts."""
    gate: bool = True
    """Apply the learnability gate."""
    gate_quantile: Annotated[float, Range(0.01, 0.9999)] = 0.99
    """The quantile of the members' entropy that α learns."""
    beta: Annotated[float, Range(-10, 10)] = 0.3
    """Competence is exp(−beta × the variance of Q). 0 switches it off."""


PAPER = CIGSettings(
    estimator="bhattacharyya",
    mean_loss="likelihood",
    resolution=1e-4,
    channel_weights=False,
    gate_quantile=0.9,
    beta=1.0,
)
