"""MuJoCo Warp's engine, on a GPU or a CPU."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import mujoco
import mujoco_warp as mjw
import torch
import warp as wp
from torch import Tensor

from cig_envs.physics.base import INERTIAL_FIELDS, WHOLE_STATE, Physics

# What `set_const` derives from masses. Each world needs its own.
_DERIVED = ("body_subtreemass", "body_invweight0", "dof_invweight0", "tendon_invweight0", "actuator_acc0")
# A solver that stops at its limit is no fault in MuJoCo either. Every other flag is.
_FAULTS = ~int(mjw.OverflowType.ITERATIONS | mjw.OverflowType.LS_ITERATIONS)

_warp_stream = functools.cache(wp.stream_from_torch)


class WarpPhysics(Physics):
    """Steps in float32 on `device`, and reads nothing back from it.

    As in `mujoco.batch`, a world is its row of `state`: a call loads the rows, runs and stores them.
    Resetting a world is then writing its row. `scaled` names the fields that `scale` will be given.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        num_worlds: int,
        substeps: int = 1,
        outputs: Sequence[str] = (),
        scaled: Sequence[str] = (),
        device: torch.device | str = "cpu",
    ) -> None:
        super().__init__(model, num_worlds, substeps)
        self._default = torch.tensor(self._default_state, dtype=torch.float32, device=device)
        self._has_outputs = bool(outputs)
        self._graphs: dict[str, Any] = {}

        wp.config.log_level = max(wp.config.log_level, wp.LOG_WARNING)
        wp.init()
        self._device = wp.device_from_torch(self._default.device)
        per_world = [*scaled, *(() if INERTIAL_FIELDS.isdisjoint(scaled) else _DERIVED)]
        with wp.ScopedDevice(self._device):
            self._model = mjw.put_model(model, dict.fromkeys(per_world, self.num_worlds))
            self._model.opt.warn_overflow = 0
            self._data = mjw.make_data(model, self.num_worlds, **_capacities(model))
            wp.synchronize_device()
        self._overflow = wp.to_torch(self._data.overflow)
        self._scaled = {name: wp.to_torch(getattr(self._model, name)) for name in scaled}
        self._unscaled = {name: field[0].clone() for name, field in self._scaled.items()}
        state = self._default.repeat(self.num_worlds, 1)
        self._rows = wp.from_torch(state)
        self._adopt(state, {name: wp.to_torch(getattr(self._data, name)) for name in outputs})

    def reset(self, mask: Tensor, **start: Tensor) -> None:
        _write(self.state, mask, self._default)
        for name, values in start.items():
            _write(self.fields[name], mask, values)
        if self._has_outputs:
            self._replay(self._forward)

    def scale(self, mask: Tensor, factors: Mapping[str, Tensor]) -> None:
        for name, factor in factors.items():
            _write(self._scaled[name], mask, self._unscaled[name] * factor.to(self.state))
        if not INERTIAL_FIELDS.isdisjoint(factors):
            self._replay(self._set_const)

    def _advance(self) -> Tensor:
        # All worlds share one contact buffer, so a world that is already broken must not be stepped.
        fault = self._out_of_range()
        _write(self.state, fault, self._default)
        self._replay(self._steps)
        fault |= (self._overflow & _FAULTS).bool() | self._out_of_range()
        self.reset(fault)
        return fault

    def _out_of_range(self) -> Tensor:
        moving = torch.cat([self.qpos, self.qvel, self.ctrl], 1)
        return ~(moving.abs() < mujoco.mjMAXVAL).all(1)

    def _steps(self) -> None:
        self._data.overflow.zero_()
        mjw.set_state(self._model, self._data, self._rows, int(WHOLE_STATE))
        for _ in range(self.substeps):
            mjw.step(self._model, self._data)
        mjw.get_state(self._model, self._data, self._rows, int(WHOLE_STATE))

    def _forward(self) -> None:
        mjw.set_state(self._model, self._data, self._rows, int(WHOLE_STATE))
        mjw.forward(self._model, self._data)

    def _set_const(self) -> None:
        groups = mjw.SetConstGroup.FIXED | mjw.SetConstGroup.INERT0
        mjw.set_const(self._model, self._data, groups, restore=False)

    def _replay(self, work: Callable[[], None]) -> None:
        """Run `work` as a graph. Outside one, the solver's loop reads its condition from the device."""
        if work.__name__ not in self._graphs:
            with wp.ScopedDevice(self._device), wp.ScopedCapture() as capture:
                work()
            self._graphs[work.__name__] = capture.graph
        # On torch's own stream, the graph and the tensor operations around it keep their order.
        stream = _warp_stream(torch.cuda.current_stream(self.state.device)) if self.state.is_cuda else None
        wp.capture_launch(self._graphs[work.__name__], stream)


def _write(target: Tensor, mask: Tensor, values: Tensor) -> None:
    rows = mask.to(target.device).view(-1, *[1] * (target.ndim - 1))
    target.copy_(torch.where(rows, values.to(target), target))


def _capacities(model: mujoco.MjModel) -> dict[str, int]:
    """Contacts and constraint rows for each world: the model's own `<size>`, or else room by its joints."""
    contacts = model.nconmax if model.nconmax > 0 else 32 + 2 * model.nv
    return {"nconmax": contacts, "njmax": model.njmax if model.njmax > 0 else 3 * contacts}
