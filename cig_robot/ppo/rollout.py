"""Storage for the steps between two updates."""

import torch
from torch import Tensor

from cig_robot.models.statistics import usable_rows


class Rollout:
    """`[steps, worlds, ...]` tensors, allocated once.

    `sample` is the policy's draw before clipping. `next_obs` is where that step led, even at the
    end of an episode. `obs` has one step more than the rest: what the policy will act on next.
    """

    def __init__(
        self, steps: int, worlds: int, obs_size: int, action_size: int, device: torch.device
    ) -> None:
        self.obs = torch.zeros(steps + 1, worlds, obs_size, device=device)
        self.next_obs = torch.zeros(steps, worlds, obs_size, device=device)
        self.sample = torch.zeros(steps, worlds, action_size, device=device)
        self.reward = torch.zeros(steps, worlds, device=device)
        self.terminated, self.truncated, self.valid = torch.zeros(
            3, steps, worlds, dtype=torch.bool, device=device
        )

    @property
    def done(self) -> Tensor:
        return self.terminated | self.truncated

    def void_unusable(self) -> tuple[Tensor, Tensor]:
        """End an episode at a NaN or an enormous value, and take that row and the rest of it out of use.

        Returns the rows that held such a value, and the worlds that are still in such an episode.
        """
        broken = self.valid & ~usable_rows(self.obs[:-1], self.next_obs, self.reward[..., None])
        done = self.done
        episode = done.cumsum(0) - done.long()
        spoilt = torch.where(broken, episode, -1).cummax(0).values == episode
        self.valid &= ~spoilt
        self.terminated &= ~spoilt
        self.truncated |= spoilt
        self.reward.masked_fill_(~self.valid, 0)
        self.obs[:-1].nan_to_num_(0, 0, 0)
        self.next_obs.nan_to_num_(0, 0, 0)
        return broken, spoilt[-1] & ~done[-1]
