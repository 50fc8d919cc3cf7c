"""Random Encoders for Efficient Exploration (Seo et al., 2021)."""

import torch
from torch import Tensor

from cig_robot.bonuses.base import Bonus, Transitions
from cig_robot.models.neighbours import Neighbours
from cig_robot.models.networks import Perceptron, in_chunks
from cig_robot.models.reservoir import Reservoir
from cig_robot.models.ring import Ring
from cig_robot.settings.baselines import RE3Settings


class RE3(Bonus[RE3Settings]):
    """Pays log(1 + the distance to a near neighbour in past experience), in frozen random features."""

    default_settings = RE3Settings()

    def _build(self) -> None:
        settings, columns = self.settings, self.observations.size
        self.encoder = Perceptron(columns, settings.hidden, settings.features).requires_grad_(False)
        # These hold raw observations, because features go stale as the normaliser moves.
        self.past = Reservoir(settings.past_size, columns)
        self.latest = Ring(settings.latest_size, columns)
        capacity = settings.past_size + settings.latest_size
        self.neighbours = Neighbours(capacity, settings.features, settings.neighbour)

    def _raw_reward(self, batch: Transitions, remember: bool, ordered: bool) -> Tensor:
        if remember:
            self.past.add(batch.next_obs, batch.valid, self.random)
            self.latest.add(batch.next_obs, batch.valid)
        features = in_chunks(self._encode, batch.next_obs.flatten(0, 1))
        return self.neighbours(features).log1p_().view_as(batch.valid)

    def _learn(self) -> dict[str, Tensor]:
        arrivals, recent = self.past.arrivals[:-1], self.latest.held()
        # A row that both stores hold must count as one neighbour.
        older = (arrivals > 0) & (arrivals <= self.past.added - recent)
        present = torch.cat([older, torch.arange(self.latest.capacity, device=self.device) < recent])
        rows = torch.cat([self.past.rows[:-1], self.latest.rows[:-1]])
        self.neighbours.hold(in_chunks(self._encode, rows), present)
        return {"memory_rows": present.sum()}

    def _encode(self, obs: Tensor) -> Tensor:
        return self.encoder(self.normalise_obs(obs))
