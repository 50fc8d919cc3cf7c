"""Curiosity as Information Gain: novelty × learnability × competence."""

import math
from typing import Any

import torch
from torch import Tensor

from cig_robot import ops
from cig_robot.bonuses.base import Transitions
from cig_robot.bonuses.dynamics import DynamicsBonus
from cig_robot.bonuses.learned import Sample
from cig_robot.errors import InputError
from cig_robot.models import bound, ranks
from cig_robot.models.atlas import Atlas, Reading
from cig_robot.models.distinct import on_distinct_rows
from cig_robot.models.networks import GaussianEnsemble, in_chunks, squared_error
from cig_robot.models.noise_filter import NoiseFilter
from cig_robot.models.statistics import Moments
from cig_robot.models.trail import Trail
from cig_robot.ops.ensemble import score_ensemble
from cig_robot.settings import CIGSettings
from cig_robot.spaces import Levers

FIGURES = ("disagreement", "rarity", "prospect", "novelty", "learnability", "competence")
# Of the atlas's novelty, this share is for what lies ahead, and the rest for where the step ends.
PROSPECT_SHARE = 1 / 3
# Few steps are fresh, and they must outweigh the members, who disagree most about a blow.
DISCRETE_TRAIL_GAIN, CONTINUOUS_TRAIL_GAIN = 10, 100
# Below this the likelihood's gradient would grow without bound on whatever is predicted exactly.
VARIANCE_FLOOR = 0.05
# A channel that is noise keeps this much of its loss, so that it can yet prove predictable.
MIN_LOSS_WEIGHT = 0.1
# The filter is an estimate, so up to this share of what it removes may turn up in what it leaves.
FILTER_LEAK = 0.15
GATE_ROWS = 512
GATE_RATE = 0.5
# The expression of section 3.4 is checked on this many new rows, with this many draws from each member.
BOUND_ROWS, BOUND_DRAWS = 128, 16
# Where α stands until it has been learnt: no entropy reaches it.
OPEN = 1e6


class CIG(DynamicsBonus[CIGSettings]):
    """Pays what an ensemble of Gaussian world models expects to learn. docs/method.md has the formulas.

    `CIG(..., settings=PAPER)` is the method exactly as its paper states it.
    """

    default_settings = CIGSettings()
    # Measured from the least entropy that the resolution allows, so that it outlasts changes of weights.
    alpha: Tensor
    # Nats of novelty for a unit of the atlas's rarity, and of its prospect.
    exchange: Tensor

    @property
    def member_shape(self) -> tuple[int, ...]:
        return (self.settings.members,)

    @property
    def needs_episodes(self) -> bool:
        return self.trail is not None

    @property
    def pays_late(self) -> bool:
        # Keeping hold of an object pays only through the marks still to come.
        return self.trail is not None

    @property
    def plans_ahead(self) -> bool:
        # With continuous actions, places are too coarse for routes to steer each step.
        return self.settings.progress_weight > 0 and self.discrete

    def _build_networks(self) -> None:
        settings, size = self.settings, self.observations.size
        self.ensemble = GaussianEnsemble(
            settings.members,
            self.input_size,
            settings.hidden,
            size,
            variance_follows=settings.mean_loss == "squared",
        )
        self.noise = NoiseFilter(size) if settings.noise_filter else None
        self.discrete = discrete = not isinstance(self.actions, Levers)
        self.atlas_weight = settings.discrete_atlas_weight if discrete else settings.continuous_atlas_weight
        self.trail = None
        if settings.trail:
            if not self.atlas_weight:
                raise InputError("A trail multiplies the atlas's novelty, so the atlas's weight cannot be 0.")
            self.trail = Trail(self.observations.selected_size, settings.trail)
        choices = self.actions.size if discrete else 0
        mapped = self.atlas_weight or settings.progress_weight
        self.atlas = Atlas(settings.places, size, choices) if mapped else None
        self.figures = Moments(len(FIGURES))
        self.register_buffer("alpha", torch.tensor(OPEN))
        self.register_buffer("exchange", torch.zeros(2))

    def _novelty(self, batch: Transitions, remember: bool, ordered: bool) -> Tensor:
        obs, action, next_obs, _, valid, q_variance = (part.flatten(0, 1) for part in batch)
        settings, weights = self.settings, self._weights()
        learns_noise = remember and self.noise is not None
        if self.atlas is None:
            reading = Reading(*obs.new_zeros(3, len(obs)))
        else:
            chosen = action if self.discrete else None
            reading = self.atlas(obs, next_obs, self._metric, valid if remember else None, chosen)
        recalled = self.exchange[0] * reading.rarity + self.exchange[1] * reading.prospect
        if self.trail is not None:
            ends = self._denoised(torch.stack([batch.obs, batch.next_obs])) * weights
            fresh = self.trail(*self.observations.selected(ends), batch.done, batch.valid, remember).flatten()
            recalled *= (DISCRETE_TRAIL_GAIN if self.discrete else CONTINUOUS_TRAIL_GAIN) * fresh
        competence = torch.exp(-settings.beta * q_variance) * (
            1 + settings.progress_weight * reading.progress
        )

        def evaluate(obs: Tensor, action: Tensor, competence: Tensor, recalled: Tensor) -> Tensor:
            score, change = self._score(
                obs, action, weights, forecast=learns_noise, competence=competence, extra_novelty=recalled
            )
            reward, novelty = score.reward, score.novelty
            if settings.novelty == "bound":
                novelty = self._bound(obs, action, *self._predict(obs, action)).relu_()
                reward = (novelty + recalled) * score.gate * competence
            elif settings.novelty == "none":
                reward = score.gate * competence
            columns = torch.stack([reward, novelty, score.gate], 1)
            return columns if change is None else torch.cat([columns, change], 1)

        seen = self._denoised(obs)
        rows = seen, action, competence, recalled
        if self.discrete:  # Continuous actions never repeat.
            (results,) = on_distinct_rows(lambda *rows: (in_chunks(evaluate, *rows),), *rows)
        else:
            results = in_chunks(evaluate, *rows)
        reward, disagreement, gate = results[:, :3].unbind(1)
        if remember:
            figures = (
                disagreement,
                reading.rarity,
                reading.prospect,
                disagreement + recalled,
                gate,
                competence,
            )
            self.figures.add(torch.stack(figures, 1), valid)
            if self.noise is not None:
                self.noise.add(obs, seen + self.normalise_change.restore(results[:, 3:]), next_obs, valid)
        return reward.view_as(batch.valid)

    def _bound(self, obs: Tensor, action: Tensor, mean: Tensor, log_var: Tensor) -> Tensor:
        central_mean, central_log_var = self.ensemble.predict(self._inputs(obs, action), central=True)
        resolution = self.settings.resolution
        variance, central_variance = (value.exp() + resolution for value in (log_var, central_log_var))
        return bound.paper_bound(mean, variance, central_mean, central_variance) @ self._weights()

    def _check_bound(self) -> dict[str, Tensor]:
        """Both sides of the paper's inequality share the gate and competence, so those are left out."""
        (sample,) = self._samples(1, BOUND_ROWS, replay_share=0)
        obs = self._denoised(sample.obs)
        mean, log_var = self._predict(obs, sample.action)
        noise = self.random.normal(BOUND_DRAWS, *mean.shape)
        variance = log_var.exp() + self.settings.resolution
        gain = bound.sampled_information(mean, variance, self._weights(), noise)
        return bound.compare(self._bound(obs, sample.action, mean, log_var), gain)

    def _loss(self, sample: Sample) -> Tensor:
        settings, obs = self.settings, self._denoised(sample.obs)
        mean, log_var = self._predict(obs, sample.action)
        error = squared_error(mean, self._targets(obs, sample.next_obs))
        floor = min(VARIANCE_FLOOR, settings.resolution)
        variance = log_var.exp() + floor
        if settings.mean_loss == "squared":
            loss = error + variance.log() + (error.detach() + floor) / variance
        else:
            loss = variance.log() + error / variance
        return loss.sum((0, 1)) @ (self._weights().clamp(min=MIN_LOSS_WEIGHT) / loss.numel())

    def _learn(self) -> dict[str, Tensor]:
        means = self.figures.mean.float()
        figures = dict(zip(FIGURES, means, strict=True))
        self.figures.fade(0)
        if self.noise is not None:
            self.noise.refresh(self.fresh_rows() / self.rows_seen.clamp(min=1))
            figures["noise_channels"] = (1 - self.noise.channel_weights).sum()
        if self.atlas is not None:
            self.atlas.refresh(self._metric, self.random)
            exchange = self.atlas_weight * means[0] / means[1:3].clamp(min=1e-12)
            exchange[0] *= 1 - PROSPECT_SHARE
            exchange[1] *= PROSPECT_SHARE
            self.exchange.copy_(torch.where(self.fresh_rows() > 0, exchange, self.exchange))
            figures["reach"] = self.atlas.reach.clone()
        if self.trail is not None:
            figures["freshness"] = self.trail.take_mean()
        figures |= super()._learn()
        self._learn_alpha()
        if self.settings.novelty == "bound":
            figures |= self._check_bound()
        return figures | {"alpha": self.alpha.clone()}

    def _learn_alpha(self) -> None:
        """Step towards the α that minimises the pinball loss of entropy + margin, which is a quantile."""
        (sample,), weights = self._samples(1, GATE_ROWS), self._weights()
        entropy = self._score(self._denoised(sample.obs), sample.action, weights)[0].entropy
        best = ranks.mean_(entropy.quantile(self.settings.gate_quantile)) - self._least_entropy(weights)
        rate = torch.where(self.rows_learnt == 0, 1, GATE_RATE) * (self.fresh_rows() > 0)
        self.alpha.lerp_(best + self.settings.gate_margin, rate)

    def _denoised(self, obs: Tensor) -> Tensor:
        return obs if self.noise is None else self.noise(obs)

    def _metric(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """What the filter leaves of a noisy channel is still noisy, so that channel counts for little."""
        mask = self.observations.mask
        if self.noise is None:
            return self.normalise_obs(obs) * mask, obs.new_zeros(obs.shape[:-1])
        weights, clean = self._weights(), self.normalise_obs(self.noise(obs))
        blur = FILTER_LEAK * self.normalise_obs(obs).sub_(clean).mul_(mask * ~self.noise.given).norm(dim=-1)
        return clean.mul_((weights / weights.amax().clamp(min=1e-6)).square()), blur

    def _predict(self, obs: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        return self.ensemble.predict(self._inputs(obs, action))

    def _weights(self) -> Tensor:
        """One for each channel. What is not selected has 0, and is predicted only to tell its noise."""
        mask = self.observations.mask
        return mask if self.noise is None else self.noise.channel_weights * mask

    def _least_entropy(self, weights: Tensor) -> Tensor:
        return weights.sum() * 0.5 * math.log(2 * math.pi * math.e * self.settings.resolution)

    def _score(
        self, obs: Tensor, action: Tensor, weights: Tensor, **options: Any
    ) -> tuple[ops.Score, Tensor | None]:
        settings = self.settings
        return score_ensemble(
            self._inputs(obs, action),
            self.ensemble.weights,
            self.ensemble.layout,
            self.alpha + self._least_entropy(weights) if settings.gate else OPEN,
            settings.estimator,
            resolution=settings.resolution,
            weights=weights,
            **options,
        )
