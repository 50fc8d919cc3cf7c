"""The Intrinsic Curiosity Module (Pathak et al., 2017)."""

import torch
from torch import Tensor

from cig_robot.bonuses.base import Transitions
from cig_robot.bonuses.inverse import InverseBonus
from cig_robot.bonuses.learned import Sample
from cig_robot.models.networks import Perceptron, in_chunks
from cig_robot.settings.baselines import ICMSettings


class ICM(InverseBonus[ICMSettings]):
    """Pays the error of a forward model, in features that an inverse model trains."""

    default_settings = ICMSettings()
    needs_context = True

    def _build_networks(self) -> None:
        super()._build_networks()
        features = self.settings.features
        context = self.observations.size - self.observations.selected_size
        self.forward_model = Perceptron(
            features + self.actions.size + context, self.settings.hidden, features
        )

    def _novelty(self, batch: Transitions, remember: bool, ordered: bool) -> Tensor:
        def error(obs: Tensor, action: Tensor, next_obs: Tensor) -> Tensor:
            return self._forward_error(obs, action, *self._encode_both(obs, next_obs))

        rows = (part.flatten(0, 1) for part in (batch.obs, batch.action, batch.next_obs))
        return in_chunks(error, *rows).view_as(batch.valid)

    def _loss(self, sample: Sample) -> Tensor:
        features, next_features = self._encode_both(sample.obs, sample.next_obs)
        # Were the forward loss to reach the encoder, it would gain by shrinking every feature to zero.
        forward = self._forward_error(sample.obs, sample.action, features.detach(), next_features.detach())
        inverse = self._inverse_loss(sample, features, next_features)
        return inverse.lerp(forward.mean(), self.settings.forward_weight)

    def _forward_error(self, obs: Tensor, action: Tensor, features: Tensor, next_features: Tensor) -> Tensor:
        context = self.observations.context(self.normalise_obs(obs))
        change = self.forward_model(torch.cat([features, self.normalise_action(action), context], -1))
        return (features + change - next_features).square().mean(-1) / 2
