"""Exploration via Elliptical Episodic Bonuses (Henaff et al., 2022)."""

from torch import Tensor

from cig_robot.bonuses.base import Transitions
from cig_robot.bonuses.inverse import InverseBonus
from cig_robot.bonuses.learned import Sample
from cig_robot.models.elliptical import EllipticalMemory
from cig_robot.models.networks import in_chunks
from cig_robot.settings.baselines import E3BSettings


class E3B(InverseBonus[E3BSettings]):
    """Pays for features that the episode has not yet shown. An inverse model trains the features."""

    default_settings = E3BSettings()

    @property
    def needs_episodes(self) -> bool:
        return True

    def _build_networks(self) -> None:
        super()._build_networks()
        self.memory = EllipticalMemory(self.settings.features, self.settings.ridge)

    def _novelty(self, batch: Transitions, remember: bool, ordered: bool) -> Tensor:
        features = in_chunks(self._encode, batch.next_obs.flatten(0, 1)).unflatten(0, batch.valid.shape)
        return self.memory(features, batch.done, batch.valid, remember)

    def _loss(self, sample: Sample) -> Tensor:
        return self._inverse_loss(sample, *self._encode_both(sample.obs, sample.next_obs))
