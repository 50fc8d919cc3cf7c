"""What bonuses with a trained network share: the replay buffer and the gradient steps."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from cig_robot.bonuses.base import Bonus, Transitions
from cig_robot.models import ranks
from cig_robot.models.graphs import graphed
from cig_robot.models.optimiser import Optimiser
from cig_robot.models.ring import Ring
from cig_robot.settings.batches import batch_rows
from cig_robot.settings.bonus import LearnedSettings

LearnedT = TypeVar("LearnedT", bound=LearnedSettings)

MAX_REPLAY_BYTES = 512 * 2**20
_DRAWS_AT_ONCE = 32


class Sample(NamedTuple):
    """Raw columns of valid transitions."""

    obs: Tensor
    action: Tensor
    next_obs: Tensor


class LearnedBonus(Bonus[LearnedT]):
    """A subclass makes its networks in `_build_networks`, and gives `_novelty` and `_loss`."""

    # The rows that this rank's replay had been given at the last update.
    replay_learnt: Tensor

    @abstractmethod
    def _build_networks(self) -> None:
        """Every parameter that requires a gradient is trained."""

    @abstractmethod
    def _novelty(self, batch: Transitions, remember: bool, ordered: bool) -> Tensor:
        """The raw reward, as `Bonus._raw_reward` describes it."""

    @abstractmethod
    def _loss(self, sample: Sample) -> Tensor:
        """The loss of a `[*member_shape, rows, columns]` sample."""

    @property
    def member_shape(self) -> tuple[int, ...]:
        """An ensemble's members each draw their own rows."""
        return ()

    def _build(self) -> None:
        self._build_networks()
        self._widths = [self.observations.size, self.actions.size, self.observations.size]
        width = sum(self._widths)
        self.replay = Ring(min(self.settings.replay_size, MAX_REPLAY_BYTES // (4 * width)), width)
        self.register_buffer("replay_learnt", torch.zeros_like(self.replay.added))
        # Counted from shapes, so that the number of steps needs nothing from the device.
        self._rows_offered = 0
        self.optimiser = Optimiser(self.parameters(), self.settings.learning_rate)

    def _raw_reward(self, batch: Transitions, remember: bool, ordered: bool) -> Tensor:
        if remember:
            self.replay.add(torch.cat([batch.obs, batch.action, batch.next_obs], -1), batch.valid)
            self._rows_offered += batch.valid.numel()
        return self._novelty(batch, remember, ordered)

    def update(self) -> dict[str, Tensor]:
        figures = super().update()
        self.replay_learnt.copy_(self.replay.added)
        return figures

    def _learn(self) -> dict[str, Tensor]:
        rows = batch_rows(self.settings.batch_size, self._rows_offered, self.device.type)
        steps = math.ceil(self.settings.passes * self._rows_offered / rows)
        self._rows_offered = 0
        total, idle = torch.zeros((), device=self.device), self.fresh_rows() == 0
        for sample in self._samples(steps, *self.member_shape, rows):
            total += self._step(idle, *sample)
        return {"loss": total / max(steps, 1)}

    @graphed
    @torch.enable_grad()
    def _step(self, idle: Tensor, *sample: Tensor) -> Tensor:
        loss = self._loss(Sample(*sample))
        if ranks.count() > 1:
            # A rank that has had no valid row samples zeros, which must not teach the others.
            loss = loss * (self.replay.added > 0)
        self.optimiser.step(loss, skip=idle)
        return loss.detach()

    def _samples(self, count: int, *shape: int, replay_share: float | None = None) -> Iterator[Sample]:
        """Rows drawn with replacement: `replay_share` of them from the whole buffer, the rest fresh."""
        share = self.settings.replay_share if replay_share is None else replay_share
        replayed = torch.arange(shape[-1], device=self.device) < share * shape[-1]
        latest = torch.where(replayed, self.replay.added, self.replay.added - self.replay_learnt)
        for first in range(0, count, _DRAWS_AT_ONCE):
            draws = self.random.uniform(min(_DRAWS_AT_ONCE, count - first), *shape)
            for slots in self.replay.slots(draws, latest):
                yield Sample(*self.replay.take(slots).split_with_sizes(self._widths, -1))

    def get_extra_state(self) -> Any:
        return torch.tensor(self._rows_offered)

    def set_extra_state(self, state: Any) -> None:
        self._rows_offered = int(state)
