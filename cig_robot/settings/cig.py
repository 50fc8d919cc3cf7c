"""Settings of Curiosity as Information Gain."""

from dataclasses import dataclass
from typing import Annotated, Literal

from cig_robot.settings.bonus import LearnedSettings, Passes
from cig_robot.settings.checked import Positive, Range, Rows, Share, Weight, Width


@dataclass(frozen=True, kw_only=True)
class CIGSettings(LearnedSettings):
    """Curiosity as Information Gain."""

    hidden: tuple[Width, ...] = (64, 64)
    learning_rate: Positive = 2e-3
    passes: Passes = 0.5
    replay_share: Share = 0.5
    replay_size: Rows = 131_072
    members: Annotated[int, Range(2, 32)] = 3
    """World models in the ensemble."""
    novelty: Literal["information", "bound", "none"] = "information"
    """The members' mutual information, the expression of the paper's section 3.4, or a novelty of 1."""
    estimator: Literal["moment", "bhattacharyya", "kl"] = "moment"
    """Estimator of the mixture's entropy."""
    mean_loss: Literal["squared", "likelihood"] = "squared"
    """What trains the members' means."""
    resolution: Positive = 2.0
    """Variance added to every prediction, in normalised units. Smaller differences do not count."""
    places: Annotated[int, Range(64, 65_536)] = 2048
    """Places in the atlas, which counts visits and knows the routes between them."""
    discrete_atlas_weight: Weight = 8.0
    """The atlas's mean novelty, where the ensemble's is 1, when actions are discrete."""
    continuous_atlas_weight: Weight = 1.0
    """The same when actions are continuous."""
    trail: Annotated[float, Range(0, 10**9)] = 0.0
    """Pay for carrying what is selected over new ground, this far in four steps. 0 is off."""
    progress_weight: Share = 0.8
    """Competence is multiplied by 1 + this × the step's progress towards rare places, from −1 to 1."""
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
    hidden=LearnedSettings.hidden,
    passes=LearnedSettings.passes,
    members=5,
    estimator="bhattacharyya",
    mean_loss="likelihood",
    resolution=1e-4,
    discrete_atlas_weight=0.0,
    continuous_atlas_weight=0.0,
    progress_weight=0.0,
    noise_filter=False,
    gate_margin=0.0,
    beta=1.0,
)
