"""The Intrinsic Curiosity Module (Pathak et al., 2017)."""

import torch
from torch import Tensor, nn

from cig_robot.bonuses.base import Transitions
from cig_robot.bonuses.inverse import InverseBonus
from cig_robot.bonuses.learned import Sample
from cig_robot.models.networks import Perceptron, in_chunks, squared_error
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
            return squared_error(*self._changes(obs, action, *self._encode_both(obs, next_obs))).mean(-1) / 2

        rows = (part.flatten(0, 1) for part in (batch.obs, batch.action, batch.next_obs))
        return in_chunks(error, *rows).view_as(batch.valid)

    def _loss(self, sample: Sample) -> Tensor:
        features, next_features = self._encode_both(sample.obs, sample.next_obs)
        # Were the forward loss to reach the encoder, it would gain by shrinking every feature to zero.
        changes = self._changes(sample.obs, sample.action, features.detach(), next_features.detach())
        inverse = self._inverse_loss(sample, features, next_features)
        return inverse.lerp(nn.functional.mse_loss(*changes) / 2, self.settings.forward_weight)

    def _changes(
        self, obs: Tensor, action: Tensor, features: Tensor, next_features: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The change in the features: as the forward model predicts it, and as it was."""
        context = self.observations.context(self.normalise_obs(obs))
        inputs = torch.cat([features, self.normalise_action(action), context], -1)
        return self.forward_model(inputs), next_features - features
