"""Gaussian noise on the channels that an environment already has."""

from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from cig_envs.contract import Observation
from cig_envs.nested import NUMERIC_SPACES, leaves, map_leaves
from cig_envs.noise.base import Host, Noise
from cig_envs.noise.channels import Numbers, bounds, choose, per_channel, width

_REAL_SPREAD = 0.05
# Rounding would erase the spread above. This one changes about a third of the readings.
_WHOLE_SPREAD = 0.5


class Sensors(Noise):
    """`spread` is a standard deviation in the observation's own units.

    Real channels lose their bounds. Whole-numbered ones are rounded and stay within theirs.
    """

    def __init__(
        self,
        host: Host,
        *,
        spread: Numbers | None = None,
        entry: str | int | None = None,
        channels: int | Sequence[int] | None = None,
    ) -> None:
        self._space = host.observation_space
        super().__init__(host, width(self._space))
        parts = list(leaves(self._space))
        self._widths = [width(part) for part in parts]
        chosen = choose(self._space, entry, channels)
        if spread is None:
            defaults = [_REAL_SPREAD if _is_real(part) else _WHOLE_SPREAD for part in parts]
            spread = np.repeat(defaults, self._widths)[chosen].tolist()
        spreads = torch.zeros(width(self._space))
        spreads[chosen] = per_channel("spread", spread, len(chosen), minimum=0)
        self._spreads = spreads.to(host.device)
        self._limits = [_limits(part, host.device) for part in parts]
        noisy = iter((spreads > 0).split(self._widths))
        self.observation_space = _unbounded(self._space, noisy)

    def _sample(self) -> Tensor:
        return torch.empty_like(self.draw).normal_(generator=self.generator) * self._spreads

    def show(self, obs: Observation) -> Observation:
        shares = zip(self.draw.split(self._widths, dim=1), self._limits, strict=True)

        def disturb(space: gym.Space[Any], batch: Any) -> Any:
            error, limits = next(shares)
            if not isinstance(space, NUMERIC_SPACES):
                return batch
            error = error.reshape(batch.shape)
            noisy = batch + error if limits is None else (batch.double() + error).round().clamp(*limits)
            return noisy.to(batch.dtype)

        return map_leaves(disturb, self._space, obs)


def _is_real(space: gym.Space[Any]) -> bool:
    return isinstance(space, spaces.Box) and np.issubdtype(space.low.dtype, np.floating)


def _limits(space: gym.Space[Any], device: torch.device) -> list[Tensor] | None:
    if _is_real(space) or not isinstance(space, NUMERIC_SPACES):
        return None
    return [torch.tensor(bound.astype(np.float64), device=device) for bound in bounds(space)]


def _unbounded(space: Any, noisy: Iterator[Tensor]) -> gym.Space[Any]:
    """`space` with no bounds on its noisy real channels. `noisy` gives a mask for each leaf in turn."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _unbounded(part, noisy)) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([_unbounded(part, noisy) for part in space])
    mask = next(noisy).numpy()
    if not _is_real(space):
        return space
    margin = np.where(mask, np.inf, 0).astype(space.dtype).reshape(space.shape)
    return spaces.Box(np.asarray(space.low - margin), np.asarray(space.high + margin), dtype=space.dtype)
