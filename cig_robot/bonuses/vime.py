"""Variational Information Maximizing Exploration (Houthooft et al., 2016)."""

import torch
from torch import Tensor, nn

from cig_robot.bonuses.base import Transitions
from cig_robot.bonuses.dynamics import DynamicsBonus
from cig_robot.bonuses.learned import Sample
from cig_robot.models import ranks
from cig_robot.models.bayesian import BayesianNetwork
from cig_robot.models.networks import in_chunks
from cig_robot.models.ring import Ring
from cig_robot.settings.baselines import VIMESettings

# Rows on which each median is measured.
MEDIAN_ROWS = 256


class VIME(DynamicsBonus[VIMESettings]):
    """Pays how far one transition would move a Bayesian world model's posterior."""

    default_settings = VIMESettings()
    # The weights' noise while scoring. It holds from one update to the next, so scores repeat.
    draw: Tensor

    def _build_networks(self) -> None:
        outputs = self.observations.selected_size
        self.model = BayesianNetwork(self.input_size, self.settings.hidden, outputs)
        self.register_buffer("draw", torch.randn(len(self.model.mean)))
        self.medians = Ring(self.settings.median_updates, 1)
        # Random rows give the first median, so that the first rollout's rewards are of the usual size.
        with torch.no_grad():
            gain = self._gain(torch.randn(MEDIAN_ROWS, self.input_size), torch.randn(MEDIAN_ROWS, outputs))
            self.medians.add(gain.median(), torch.tensor(True))

    def _novelty(self, batch: Transitions, remember: bool, ordered: bool) -> Tensor:
        rows = Sample(*(part.flatten(0, 1) for part in (batch.obs, batch.action, batch.next_obs)))
        return in_chunks(self._gain, *self._pairs(rows)).view_as(batch.valid) / self._median()

    def _loss(self, sample: Sample) -> Tensor:
        """The negative evidence lower bound of the replay buffer, for each of its rows."""
        inputs, targets = self._pairs(sample)
        error = nn.functional.mse_loss(self.model(inputs, self.random), targets, reduction="sum")
        misfit = error / (2 * self.settings.noise_std**2 * len(inputs))
        return misfit + self.model.divergence(self.settings.prior_std) / self.replay.held().clamp(min=1)

    def _learn(self) -> dict[str, Tensor]:
        fresh = self.fresh_rows()
        figures = super()._learn()
        self.draw.copy_(torch.where(fresh > 0, self.random.normal(len(self.draw)), self.draw))
        ranks.copy_first_([self.draw])
        (sample,) = self._samples(1, MEDIAN_ROWS, replay_share=0)
        gain = self._gain(*self._pairs(sample))
        self.medians.add(ranks.mean_(gain.median()), fresh > 0)
        return {**figures, "median_gain": self._median()}

    def _pairs(self, sample: Sample) -> tuple[Tensor, Tensor]:
        targets = self.observations.selected(self._targets(sample.obs, sample.next_obs))
        return self._inputs(sample.obs, sample.action), targets

    def _gain(self, inputs: Tensor, targets: Tensor) -> Tensor:
        # The step's size and the likelihood's spread only multiply this, and the median cancels them.
        return self.model.information_gain(inputs, targets, self.draw)

    def _median(self) -> Tensor:
        return (self.medians.rows.sum() / self.medians.held()).clamp(min=1e-20)
