"""From actions to controls: relative targets, and the delay on the way to the actuators."""

from collections.abc import Mapping

import gymnasium as gym
import mujoco
import numpy as np
import torch
from torch import Tensor

from cig_envs.mjcf.actuators import Spring, controls, held_activations
from cig_envs.mjcf.scene import Start


class Drive:
    """An action is a control, in the actuator's own units.

    With a `stride`, a position servo's action is instead a change of its target, by at most that share
    of its range. The change adds to the last target and not to the joint, which would sag under load.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        num_worlds: int,
        stride: float | None,
        delays: tuple[int, int],
        generator: torch.Generator,
    ) -> None:
        self._delays, self._generator, device = delays, generator, generator.device
        found = controls(model)
        limits = np.array([(control.low, control.high) for control in found], dtype=np.float32).T
        relative = np.array([stride is not None and control.spring is not None for control in found])
        reach = np.float32(stride or 0) * (limits[1] - limits[0])
        bounds = np.where(relative, np.stack([-reach, reach]), limits)
        self.action_space = gym.spaces.Box(bounds[0], bounds[1])
        self._limits, self._bounds, self._relative = (
            torch.tensor(array, device=device) for array in (limits, bounds, relative)
        )
        targets = {index: control.spring for index, control in enumerate(found) if control.spring}
        self._springs = {"ctrl": _Springs(targets, device), "act": _Springs(held_activations(model), device)}
        self.has_servos = any(len(springs.columns) for springs in self._springs.values())

        # The latest controls, newest first.
        self.sent = torch.zeros(num_worlds, delays[1] + 1, model.nu, device=device)
        self.delay = torch.zeros(num_worlds, dtype=torch.int64, device=device)
        # The future depends on these, so a policy must see them.
        self.readings = {
            f"{control.name}.sent{age or ''}": self.sent[:, age, index, None]
            for age in range(max(delays[1], 1))
            for index, control in enumerate(found)
            if delays[1] or relative[index]
        }

    def hold(self, start: Start, lengths: Tensor) -> None:
        """Aim the servos at where they start, or they would leap to zero."""
        for field, springs in self._springs.items():
            start.fields[field].index_copy_(1, springs.columns, springs.setpoints(lengths))

    def restart(self, mask: Tensor, ctrl: Tensor) -> None:
        self.sent.copy_(torch.where(mask[:, None, None], ctrl.clamp(*self._limits)[:, None], self.sent))
        drawn = torch.empty_like(self.delay).random_(
            self._delays[0], self._delays[1] + 1, generator=self._generator
        )
        self.delay.copy_(torch.where(mask, drawn, self.delay))

    def send(self, action: Tensor) -> Tensor:
        """Take an action, and return the controls that reach the actuators now."""
        action = action.clamp(*self._bounds)
        ctrl = torch.where(self._relative, self.sent[:, 0] + action, action).clamp(*self._limits)
        self.sent.copy_(torch.cat([ctrl[:, None], self.sent[:, :-1]], 1))
        return self.sent.take_along_dim(self.delay[:, None, None], 1)[:, 0]

    def normalised(self, action: Tensor) -> Tensor:
        low, high = self._bounds
        return (2 * (action - low) / (high - low) - 1).clamp(-1, 1)


class _Springs:
    def __init__(self, springs: Mapping[int, Spring], device: torch.device) -> None:
        self.columns = torch.tensor(list(springs), dtype=torch.int64, device=device)
        table = torch.tensor(list(springs.values()), dtype=torch.float32, device=device).reshape(-1, 3)
        self._outputs, self._offsets, self._slopes = table[:, 0].long(), table[:, 1], table[:, 2]

    def setpoints(self, lengths: Tensor) -> Tensor:
        return self._offsets.addcmul(self._slopes, lengths.index_select(1, self._outputs))
