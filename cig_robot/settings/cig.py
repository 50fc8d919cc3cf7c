"""Settings of Curiosity as Information Gain."""

from dataclasses import dataclass
from typing import Annotated, Literal

from cig_robot.settings.bonus import LearnedSettings
from cig_robot.settings.checked import Positive, Range, Rows, Share, Weight


@dataclass(frozen=True, kw_only=True)
class CIGSettings(LearnedSettings):
    """Curiosity as Information Gain."""

    learning_rate: Positive = 2e-3
    replay_share: Share = 0.5
    replay_size: Rows = 131_072
    members: Annotated[int, Range(2, 32)] = 3
    """World models in the ensemble."""
    estimator: Literal["moment", "bhattacharyya", "kl"] = "moment"
    """Estimator of the mixture's entropy."""
    mean_loss: Literal["squared", "likelihood"] = "squared"
    """What trains the members' means."""
    resolution: Positive = 2.0
    """Variance added to every prediction, in normalised units. Smaller differences do not count."""
    prior_size: Annotated[int, Range(0, 4096)] = 32
    """Extra outputs on which each member must cancel a random function of the observation."""
    noise_filter: bool = True
    """Remove the directions of the observation that nothing predicts."""
    gate: bool = True
    """Apply the learnability gate."""
    gate_quantile: Share = 0.9
    """The quantile of the members' entropy that α learns."""
    gate_margin: Weight = 40.0
    """Nats by which α stays above that quantile."""
    beta: Annotated[float, Range(-10, 10)] = 0.3
    """Competence is exp(−beta × the variance of Q). 0 switches it off."""


PAPER = CIGSettings(
    members=5,
    estimator="bhattacharyya",
    mean_loss="likelihood",
    resolution=1e-4,
    prior_size=0,
    noise_filter=False,
    gate_margin=0.0,
    beta=1.0,
)
