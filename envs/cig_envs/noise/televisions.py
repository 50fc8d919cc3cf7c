"""Televisions: extra channels that show fresh noise while a world watches, and zeros otherwise."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from cig_envs.checks import switch, whole_number
from cig_envs.contract import Observation
from cig_envs.noise.base import Host, Noise
from cig_envs.noise.channels import Numbers, choose, columns, per_channel, width

_SCREEN = "television"
_SHARE_INSIDE = 0.1
# How many channels, and about how many centres, are considered for a place.
_CANDIDATES = 64


class Screen(Noise):
    """`size` channels, uniform in ±1. With `on` false they stay at zero, and all else is the same."""

    def __init__(self, host: Host, size: int, on: bool) -> None:
        size = whole_number("size", size, 1)
        super().__init__(host, size)
        self._host = host
        self._on = switch("on", on)
        self.observation_space = _with_screen(host.observation_space, size)

    @abstractmethod
    def watching(self, obs: Observation) -> Tensor: ...

    def _sample(self) -> Tensor:
        return torch.empty_like(self.draw).uniform_(-1, 1, generator=self.generator)

    def show(self, obs: Observation) -> Observation:
        screen = torch.where((self.watching(obs) & self._on)[:, None], self.draw, 0)
        if isinstance(self.observation_space, spaces.Box):
            return torch.cat([obs, screen], dim=1)
        if isinstance(self.observation_space, spaces.Tuple):
            return (*obs, screen)
        entries = obs if isinstance(self._host.observation_space, spaces.Dict) else {"observation": obs}
        return {**entries, _SCREEN: screen}


class Television(Screen):
    """Watched while `channels` of the observation are within `radius` of `centre`."""

    def __init__(
        self,
        host: Host,
        *,
        centre: Numbers | None = None,
        radius: float | None = None,
        entry: str | int | None = None,
        channels: int | Sequence[int] | None = None,
        size: int = 16,
        on: bool = True,
    ) -> None:
        super().__init__(host, size, on)
        space = host.observation_space
        # Goal-conditioned tasks sort their goals ahead of the robot's own state.
        if entry is None and isinstance(space, spaces.Dict) and "observation" in space.spaces:
            entry = "observation"
        chosen = choose(space, entry, channels)
        self._find_channels = channels is None and centre is None
        self._candidates = torch.tensor(
            chosen[: _CANDIDATES if self._find_channels else None], device=host.device
        )
        if channels is None:
            chosen = chosen[: 2 if centre is None or np.ndim(centre) == 0 else np.size(centre)]
        self._channels = torch.tensor(chosen, device=host.device)
        self._find_centre, self._find_radius = centre is None, radius is None
        self.centre = per_channel("centre", 0 if centre is None else centre, len(chosen)).to(host.device)
        self.radius = per_channel("radius", 0 if radius is None else radius, 1, minimum=0).to(host.device)

    @property
    def needs_placing(self) -> bool:
        return self._find_centre or self._find_radius

    def candidates(self, obs: Observation) -> Tensor:
        """The channels that the place could be in."""
        return columns(self._host.observation_space, obs)[:, self._candidates]

    def place(self, visited: Tensor) -> None:
        """Choose what the user left open, so that about a tenth of the `visited` candidates are inside."""
        order = torch.arange(visited.shape[1], device=visited.device)
        if self._find_channels:
            order = (visited == visited[0]).all(dim=0).int().argsort(stable=True)  # Those that vary first.
        order = order[: len(self._channels)]
        self._channels.copy_(self._candidates[order])
        visited = visited[:, order]

        centres = self.centre[None]
        if self._find_centre:
            outwards = (visited - visited.mean(dim=0)).norm(dim=1).argsort(stable=True)
            centres = visited[outwards[len(visited) // 4 :: max(1, len(visited) // _CANDIDATES)]]
        distances = (visited - centres[:, None]).norm(dim=2)
        radii = self.radius.expand(len(centres))
        if self._find_radius:
            radii = distances.kthvalue(math.ceil(_SHARE_INSIDE * len(visited)), dim=1).values
        # Discrete positions tie, so a ball may hold far more than was asked. Take the innermost good one.
        miss = ((distances <= radii[:, None]).float().mean(dim=1) - _SHARE_INSIDE).abs()
        best = miss.clamp(min=_SHARE_INSIDE / 5).argmin()
        self.centre.copy_(centres[best].clone())
        self.radius.copy_(radii[best].clone())

    def watching(self, obs: Observation) -> Tensor:
        position = columns(self._host.observation_space, obs)[:, self._channels]
        return (position - self.centre).norm(dim=1) <= self.radius

    def _state(self) -> dict[str, Tensor]:
        return {**super()._state(), "channels": self._channels, "centre": self.centre, "radius": self.radius}


class Remote(Screen):
    """Watched for the step after the remote is pressed.

    Discrete actions gain one, during which the host takes `idle_action`. Other action spaces are
    flattened and gain a last dimension, which presses when it is above zero.
    """

    def __init__(
        self, host: Host, *, idle_action: int | None = None, size: int = 16, on: bool = True
    ) -> None:
        super().__init__(host, size, on)
        space = host.action_space
        self.action_space = _with_button(space)
        if isinstance(space, spaces.Discrete):
            self._idle_action = int(space.start) if idle_action is None else idle_action
            if self._idle_action not in space:
                raise ValueError(f"idle_action must be in {space}, not {idle_action!r}")
        elif idle_action is not None:
            raise ValueError(f"idle_action is for Discrete actions, not for {type(space).__name__}")
        self._pressed = torch.zeros(host.num_envs, dtype=torch.bool, device=host.device)

    def act(self, action: Tensor) -> Tensor:
        action, space = super().act(action), self._host.action_space
        if isinstance(space, spaces.Discrete):
            self._pressed.copy_(action == int(space.start + space.n))
            return action.masked_fill(self._pressed, self._idle_action)
        self._pressed.copy_(action[:, -1] > 0)
        return action[:, :-1].reshape(len(action), *space.shape or ())

    def restart(self, mask: Tensor) -> None:
        super().restart(mask)
        self._pressed &= ~mask

    def watching(self, obs: Observation) -> Tensor:
        return self._pressed.clone()

    def _state(self) -> dict[str, Tensor]:
        return {**super()._state(), "pressed": self._pressed}


def _with_screen(space: gym.Space[Any], size: int) -> gym.Space[Any]:
    screen = spaces.Box(-1, 1, (size,))
    if isinstance(space, spaces.Box) and len(space.shape) == 1 and space.dtype in (np.float32, np.float64):
        return _append(space, screen.low, screen.high)
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([*space, screen])
    entries = dict(space.spaces) if isinstance(space, spaces.Dict) else {"observation": space}
    if _SCREEN in entries:
        raise ValueError(f"the observation already has an entry named {_SCREEN!r}")
    return spaces.Dict([*entries.items(), (_SCREEN, screen)])


def _with_button(space: Any) -> gym.Space[Any]:
    if isinstance(space, spaces.Discrete):
        return spaces.Discrete(space.n + 1, start=space.start)
    if isinstance(space, spaces.MultiDiscrete):
        return spaces.MultiDiscrete(np.append(space.nvec, 2), start=np.append(space.start, 0))
    if isinstance(space, spaces.MultiBinary):
        return spaces.MultiBinary(width(space) + 1)
    if isinstance(space, spaces.Box):
        return _append(space, -1 if np.issubdtype(space.low.dtype, np.floating) else 0, 1)
    raise ValueError(f"a remote cannot be added to a {type(space).__name__} action space")


def _append(box: Any, low: Any, high: Any) -> spaces.Box:
    low, high = np.asarray(low, box.dtype), np.asarray(high, box.dtype)
    return spaces.Box(np.append(box.low, low), np.append(box.high, high), dtype=box.dtype)
