"""Curiosity as Information Gain: novelty × learnability × competence."""

import math

import torch
from torch import Tensor, nn

from cig_robot import ops
from cig_robot.bonuses.base import Transitions
from cig_robot.bonuses.dynamics import DynamicsBonus
from cig_robot.bonuses.learned import Sample
from cig_robot.models.networks import Ensemble, GaussianEnsemble, in_chunks
from cig_robot.models.noise_filter import NoiseFilter
from cig_robot.models.statistics import Moments
from cig_robot.settings import CIGSettings

FACTORS = ("novelty", "learnability", "competence")
PRIOR_HIDDEN = (64,)
PRIOR_SCALE = 2.0
# Below this the likelihood's gradient would grow without bound on whatever is predicted exactly.
VARIANCE_FLOOR = 0.05
# A channel that is noise keeps this much of its loss, so that it can yet prove predictable.
MIN_LOSS_WEIGHT = 0.1
GATE_ROWS = 512
GATE_RATE = 0.5
# Where α stands until it has been learnt: no entropy reaches it.
OPEN = 1e6


class CIG(DynamicsBonus[CIGSettings]):
    """Pays what an ensemble of Gaussian world models expects to learn. docs/method.md has the formulas.

    `CIG(..., settings=PAPER)` is the method exactly as its paper states it.
    """

    default_settings = CIGSettings()
    # Measured from the least entropy that the resolution allows, so that it outlasts changes of weights.
    alpha: Tensor

    @property
    def batch_shape(self) -> tuple[int, ...]:
        # Each member draws its own rows.
        return self.settings.members, self.settings.batch_size

    def _build_networks(self) -> None:
        settings, size = self.settings, self.observations.size
        self.ensemble = GaussianEnsemble(
            settings.members, self.input_size, settings.hidden, size + settings.prior_size
        )
        self.prior = Ensemble(settings.members, size, PRIOR_HIDDEN, settings.prior_size).requires_grad_(False)
        self.noise = NoiseFilter(size) if settings.noise_filter else None
        self.factors = Moments(len(FACTORS))
        self.register_buffer("alpha", torch.tensor(OPEN))

    def _novelty(self, batch: Transitions, remember: bool, ordered: bool) -> Tensor:
        size, weights = self.observations.size, self._weights()
        learns_noise = remember and self.noise is not None

        def evaluate(obs: Tensor, action: Tensor, competence: Tensor) -> Tensor:
            mean, log_var = self._predict(obs, action)
            score = self._score(mean, log_var, weights, competence)
            columns = torch.stack([score.reward, score.novelty, score.gate, competence], 1)
            return torch.cat([columns, mean[..., :size].mean(0)], 1) if learns_noise else columns

        obs, competence = self._denoised(batch.obs), torch.exp(-self.settings.beta * batch.q_variance)
        results = in_chunks(evaluate, *(part.flatten(0, 1) for part in (obs, batch.action, competence)))
        results = results.unflatten(0, batch.valid.shape)
        reward, factors, change = results.tensor_split([1, 1 + len(FACTORS)], -1)
        if remember:
            self.factors.add(factors, batch.valid)
            if self.noise is not None:
                forecast = obs + self.normalise_change.restore(change)
                self.noise.add(batch.obs, forecast, batch.next_obs, batch.valid)
        return reward.squeeze(-1)

    def _loss(self, sample: Sample) -> Tensor:
        settings, obs = self.settings, self._denoised(sample.obs)
        mean, log_var = self._predict(obs, sample.action)
        target = nn.functional.pad(self._targets(obs, sample.next_obs), (0, settings.prior_size))
        error = (mean - target).square()
        floor = min(VARIANCE_FLOOR, settings.resolution)
        variance = log_var.exp() + floor
        if settings.mean_loss == "squared":
            loss = error + variance.log() + (error.detach() + floor) / variance
        else:
            loss = variance.log() + error / variance
        return loss.mean((0, 1)) @ self._weights().clamp(min=MIN_LOSS_WEIGHT) / loss.shape[-1]

    def _learn(self) -> dict[str, Tensor]:
        figures = dict(zip(FACTORS, self.factors.mean.float(), strict=True))
        self.factors.fade(0)
        if self.noise is not None:
            self.noise.refresh(self.fresh_rows() / self.rows_seen.clamp(min=1))
            figures["noise_channels"] = (1 - self.noise.channel_weights()).sum()
        figures |= super()._learn()
        self._learn_alpha()
        return figures | {"alpha": self.alpha.clone()}

    def _learn_alpha(self) -> None:
        """Step towards the α that minimises the pinball loss of entropy + margin, which is a quantile."""
        sample, weights = self._sample(GATE_ROWS), self._weights()
        entropy = self._score(*self._predict(self._denoised(sample.obs), sample.action), weights).entropy
        best = entropy.quantile(self.settings.gate_quantile) - self._least_entropy(weights)
        rate = torch.where(self.rows_learnt == 0, 1, GATE_RATE) * (self.fresh_rows() > 0)
        self.alpha.lerp_(best + self.settings.gate_margin, rate)

    def _denoised(self, obs: Tensor) -> Tensor:
        return obs if self.noise is None else self.noise(obs)

    def _predict(self, obs: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        inputs, size = self._inputs(obs, action), self.observations.size
        mean, log_var = self.ensemble.predict(inputs, detach_variance=self.settings.mean_loss == "squared")
        if self.settings.prior_size:
            mean[..., size:].add_(self.prior(inputs[..., :size]), alpha=PRIOR_SCALE)
        return mean, log_var

    def _weights(self) -> Tensor:
        """One for each of the ensemble's outputs."""
        weights = self.alpha.new_ones(self.observations.size + self.settings.prior_size)
        if self.noise is not None:
            weights[: self.observations.size] = self.noise.channel_weights()
        return weights

    def _least_entropy(self, weights: Tensor) -> Tensor:
        return weights.sum() * 0.5 * math.log(2 * math.pi * math.e * self.settings.resolution)

    def _score(
        self, mean: Tensor, log_var: Tensor, weights: Tensor, competence: Tensor | None = None
    ) -> ops.Score:
        settings = self.settings
        return ops.score(
            mean,
            log_var,
            self.alpha + self._least_entropy(weights) if settings.gate else OPEN,
            settings.estimator,
            resolution=settings.resolution,
            weights=weights,
            competence=competence,
        )
