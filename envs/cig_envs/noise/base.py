"""What every kind of noise shares: a generator, the present draw, and saving."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple
from zlib import crc32

import gymnasium as gym
import torch
from torch import Tensor

from cig_envs.contract import Observation
from cig_envs.seeds import restore_stream, seed_stream


class Host(NamedTuple):
    """The environment that noise is added to. The spaces describe a single world."""

    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    num_envs: int
    device: torch.device


class Noise(ABC):
    """Noise for a batch of worlds.

    Only `act` and `restart` draw. `show` does not, so a world that carries on sees the same noise in
    its `final_obs` as in its `obs`.
    """

    def __init__(self, host: Host, size: int) -> None:
        self.observation_space = host.observation_space
        self.action_space = host.action_space
        self.generator = torch.Generator(host.device)
        self.generator.seed()
        self.draw = torch.zeros(host.num_envs, size, device=host.device)

    @abstractmethod
    def _sample(self) -> Tensor:
        """A new tensor shaped like `draw`."""

    @abstractmethod
    def show(self, obs: Observation) -> Observation:
        """The host's observations with the present noise."""

    def watching(self, obs: Observation) -> Tensor | None:
        """Which worlds are at the noise source, if it has a place or a switch."""
        return None

    def seed(self, entropy: Sequence[int]) -> None:
        # The name keeps this stream apart from the host's, and from those of other kinds.
        name = crc32(type(self).__name__.encode())
        seed_stream(self.generator, [name, *entropy])

    def act(self, action: Tensor) -> Tensor:
        """Draw the next step's noise, and return the host's part of the action."""
        self.draw.copy_(self._sample())
        return action

    def restart(self, mask: Tensor) -> None:
        self.draw.copy_(torch.where(mask[:, None], self._sample(), self.draw))

    def _state(self) -> dict[str, Tensor]:
        return {"draw": self.draw}

    def state_dict(self) -> dict[str, Tensor]:
        tensors = {name: tensor.clone() for name, tensor in self._state().items()}
        return {**tensors, "generator": self.generator.get_state()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        for name, tensor in self._state().items():
            tensor.copy_(state[name])
        restore_stream(self.generator, state["generator"])
