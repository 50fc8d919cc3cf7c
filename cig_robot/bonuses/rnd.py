"""Random Network Distillation (Burda et al., 2019)."""

from torch import Tensor, nn

from cig_robot.bonuses.base import Transitions
from cig_robot.bonuses.learned import LearnedBonus, Sample
from cig_robot.models.networks import Perceptron, in_chunks, squared_error
from cig_robot.settings.baselines import RNDSettings


class RND(LearnedBonus[RNDSettings]):
    """Pays a predictor's error against a frozen random network, on the observation reached."""

    default_settings = RNDSettings()

    def _build_networks(self) -> None:
        shape = self.observations.size, self.settings.hidden, self.settings.features
        self.target = Perceptron(*shape).requires_grad_(False)
        self.predictor = Perceptron(*shape)

    def _novelty(self, batch: Transitions, remember: bool, ordered: bool) -> Tensor:
        errors = in_chunks(
            lambda obs: squared_error(*self._outputs(obs)).mean(-1), batch.next_obs.flatten(0, 1)
        )
        return errors.view_as(batch.valid)

    def _loss(self, sample: Sample) -> Tensor:
        return nn.functional.mse_loss(*self._outputs(sample.next_obs))

    def _outputs(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        inputs = self.normalise_obs(obs)
        return self.predictor(inputs), self.target(inputs)
