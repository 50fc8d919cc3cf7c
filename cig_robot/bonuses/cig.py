"""Curiosity as Information Gain: novelty × learnability × competence."""


import torch
from torch import Tensor

from cig_robot import ops
from cig_robot.bonuses.base import Transitions
from cig_robot.bonuses.dynamics import DynamicsBonus
from cig_robot.bonuses.learned import Sample
from cig_robot.models.networks import GaussianEnsemble, in_chunks
from cig_robot.settings import CIGSettings


class CIG(DynamicsBonus[CIGSettings]):
    default_settings = CIGSettings()

    def _build_networks(self) -> None:
        s = self.settings
        self.ensemble = GaussianEnsemble(s.members, self.input_size, s.hidden, self.observations.size)
        self.register_buffer("alpha", torch.tensor(1e3))

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return (self.settings.members, self.settings.batch_size)

    def _novelty(self, batch: Transitions, remember: bool, ordered: bool) -> Tensor:
        def f(x):
            return ops.score(
                *self.ensemble.predict(x), self.alpha, resolution=self.settings.resolution
            ).reward

        return in_chunks(f, self._inputs(batch.obs, batch.action).flatten(0, 1)).view_as(batch.valid)

    def _loss(self, sample: Sample) -> Tensor:
        mean, log_var = self.ensemble.predict(self._inputs(sample.obs, sample.action), detach_variance=True)
        error = (mean - self._targets(sample.obs, sample.next_obs)).square()
        variance = log_var.exp() + self.settings.resolution
        return (error + variance.log() + (error.detach() + self.settings.resolution) / variance).mean()
