"""Random Network Distillation (Burda et al., 2019)."""

from torch import Tensor

from cig_robot.bonuses.base import Transitions
from cig_robot.bonuses.learned import LearnedBonus, Sample
from cig_robot.models.networks import Perceptron, in_chunks
from cig_robot.settings.baselines import RNDSettings


class RND(LearnedBonus[RNDSettings]):
    """Pays a predictor's error against a frozen random network, on the observation reached."""

    default_settings = RNDSettings()

    def _build_networks(self) -> None:
        shape = self.observations.size, self.settings.hidden, self.settings.features
        self.target = Perceptron(*shape).requires_grad_(False)
        self.predictor = Perceptron(*shape)

    def _novelty(self, batch: Transitions, remember: bool, ordered: bool) -> Tensor:
        return in_chunks(self._error, batch.next_obs.flatten(0, 1)).view_as(batch.valid)

    def _loss(self, sample: Sample) -> Tensor:
        return self._error(sample.next_obs).mean()

    def _error(self, obs: Tensor) -> Tensor:
        inputs = self.normalise_obs(obs)
        return (self.predictor(inputs) - self.target(inputs)).square().mean(-1)
