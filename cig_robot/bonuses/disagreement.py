"""Exploration by disagreement (Pathak et al., 2019)."""

from torch import Tensor, nn

from cig_robot.bonuses.base import Transitions
from cig_robot.bonuses.dynamics import DynamicsBonus
from cig_robot.bonuses.learned import Sample
from cig_robot.models.networks import Ensemble, in_chunks
from cig_robot.settings.baselines import DisagreementSettings


class Disagreement(DynamicsBonus[DisagreementSettings]):
    """Pays the variance of an ensemble's predictions. What really happened plays no part."""

    default_settings = DisagreementSettings()

    @property
    def member_shape(self) -> tuple[int, ...]:
        return (self.settings.members,)

    def _build_networks(self) -> None:
        settings, outputs = self.settings, self.observations.selected_size
        self.ensemble = Ensemble(settings.members, self.input_size, settings.hidden, outputs)

    def _novelty(self, batch: Transitions, remember: bool, ordered: bool) -> Tensor:
        inputs = self._inputs(batch.obs, batch.action).flatten(0, 1)
        return in_chunks(self._variance, inputs).view_as(batch.valid)

    def _variance(self, inputs: Tensor) -> Tensor:
        means = self.ensemble(inputs)
        # Several times as fast as `var` over the first dimension.
        return means.sub_(means.mean(0)).square_().mean(-1).mean(0)

    def _loss(self, sample: Sample) -> Tensor:
        means = self.ensemble(self._inputs(sample.obs, sample.action))
        targets = self.observations.selected(self._targets(sample.obs, sample.next_obs))
        return nn.functional.mse_loss(means, targets)
