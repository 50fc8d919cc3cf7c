"""What a task sees: every world's state as float32 tensors, under MjData's names."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace

import mujoco
import numpy as np
import torch
from torch import Tensor

from cig_envs.mjcf.model import find, names

STATE = ("qpos", "qvel", "act", "ctrl", "mocap_pos", "mocap_quat")
OUTPUTS = ("xpos", "xquat", "site_xpos", "site_xquat", "sensordata", "actuator_length", "actuator_force")

Numbers = float | Sequence[float]


class _Worlds:
    """Tensors with a row for each world. They are written in place, so a view is taken only once."""

    qpos: Tensor
    qvel: Tensor
    act: Tensor
    ctrl: Tensor
    mocap_pos: Tensor
    mocap_quat: Tensor

    def __init__(self, model: mujoco.MjModel, like: Mapping[str, Tensor], generator: torch.Generator) -> None:
        self.model, self.generator, self.device = model, generator, generator.device
        self.fields = {name: torch.zeros(field.shape, device=self.device) for name, field in like.items()}
        vars(self).update(self.fields)
        self.num_worlds = len(self.qpos)
        self._views: dict[tuple[str, str], SimpleNamespace] = {}
        self._constants: dict[tuple[float, ...], Tensor] = {}

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self).get("fields", {}):
            _refuse_rebinding(self, name, value)
        super().__setattr__(name, value)

    def joint(self, name: str) -> SimpleNamespace:
        """`qpos` and `qvel`: `[worlds, 1]` each, or 4 and 3 for a ball joint, or 7 and 6 for a free one."""
        return self._named("joint", name)

    def body(self, name: str) -> SimpleNamespace:
        """A mocap body's `mocap_pos` and `mocap_quat`; in a `Scene`, any body's `xpos` and `xquat`."""
        return self._named("body", name)

    def tensor(self, values: Numbers) -> Tensor:
        """A constant, which is sent to the device only once."""
        key = tuple(np.ravel(values).tolist())
        if key not in self._constants:
            self._constants[key] = torch.tensor(key, dtype=torch.float32, device=self.device)
        return self._constants[key]

    def uniform(self, low: Numbers, high: Numbers) -> Tensor:
        """`[worlds, len(low)]` random numbers, from the generator that the run seeds and saves."""
        least, most = torch.broadcast_tensors(self.tensor(low), self.tensor(high))
        shares = torch.rand(self.num_worlds, len(least), generator=self.generator, device=self.device)
        return least.lerp(most, shares)

    def _named(self, kind: str, name: str) -> SimpleNamespace:
        if (kind, name) not in self._views:
            parts = _parts(self.model, kind, find(self.model, kind, name))
            views = {
                label: self.fields[field][:, at]
                for label, (field, at) in parts.items()
                if field in self.fields
            }
            self._views[kind, name] = _Views(**views)
        return self._views[kind, name]


class _Views(SimpleNamespace):
    def __setattr__(self, name: str, value: object) -> None:
        _refuse_rebinding(self, name, value)


def _refuse_rebinding(owner: object, name: str, value: object) -> None:
    # `x.qpos += 1` binds the same tensor again, which is harmless.
    if value is not getattr(owner, name):
        raise ValueError(
            f"write into the tensor, as {name}[:] = ...; assigning to {name} would have no effect"
        )


def _parts(model: mujoco.MjModel, kind: str, index: int) -> dict[str, tuple[str, int | slice]]:
    """For each attribute of a named element, the field that holds it, and where."""

    def span(starts: np.ndarray, total: int) -> slice:
        return slice(*[*starts, total][index : index + 2])

    if kind == "joint":
        return {
            "qpos": ("qpos", span(model.jnt_qposadr, model.nq)),
            "qvel": ("qvel", span(model.jnt_dofadr, model.nv)),
        }
    if kind == "sensor":
        return {"data": ("sensordata", span(model.sensor_adr, model.nsensordata))}
    if kind == "site":
        return {"xpos": ("site_xpos", index), "xquat": ("site_xquat", index)}
    mocap = int(model.body_mocapid[index])
    posed = {field: (field, mocap) for field in ("mocap_pos", "mocap_quat") if mocap >= 0}
    return {"xpos": ("xpos", index), "xquat": ("xquat", index), **posed}


class Start(_Worlds):
    """The state that episodes start in, for a task's `reset` to write into."""

    def __init__(self, data: mujoco.MjData, like: Mapping[str, Tensor], generator: torch.Generator) -> None:
        super().__init__(data.model, {name: like[name] for name in STATE}, generator)
        self._defaults = {name: self.qpos.new_tensor(getattr(data, name)) for name in STATE}

    def rewind(self) -> None:
        for name, default in self._defaults.items():
            self.fields[name].copy_(default)


class Scene(_Worlds):
    """The present of every world. Positions and sensors belong to the same instant as `qpos`.

    `readings` is the default observation. `action` and `previous_action` run from −1 to 1, and are zero
    at an episode's start.
    """

    time: Tensor
    xpos: Tensor
    xquat: Tensor
    site_xpos: Tensor
    site_xquat: Tensor
    sensordata: Tensor
    actuator_length: Tensor
    actuator_force: Tensor

    def __init__(
        self, model: mujoco.MjModel, sources: Mapping[str, Tensor], generator: torch.Generator
    ) -> None:
        self._sources = {name: sources[name] for name in ("time", *STATE, *OUTPUTS)}
        super().__init__(model, self._sources, generator)
        self.action, self.previous_action = torch.zeros_like(self.ctrl), torch.zeros_like(self.ctrl)
        self.goal = torch.zeros(self.num_worlds, 0, device=self.device)
        self._cosines, self._sines = torch.zeros_like(self.qpos), torch.zeros_like(self.qpos)
        self._readings = self._default_readings()

    def site(self, name: str) -> SimpleNamespace:
        """`xpos` and `xquat`."""
        return self._named("site", name)

    def sensor(self, name: str) -> SimpleNamespace:
        """`data`: `[worlds, the sensor's size]`."""
        return self._named("sensor", name)

    @property
    def readings(self) -> dict[str, Tensor]:
        return dict(self._readings)

    def refresh(self) -> None:
        for name, source in self._sources.items():
            self.fields[name].copy_(source)
        torch.cos(self.qpos, out=self._cosines)
        torch.sin(self.qpos, out=self._sines)

    def _default_readings(self) -> dict[str, Tensor]:
        model = self.model
        readings: dict[str, Tensor] = {}
        for index, name in enumerate(names(model, "joint")):
            if model.jnt_type[index] == int(mujoco.mjtJoint.mjJNT_HINGE) and not model.jnt_limited[index]:
                # A raw angle grows with every turn, and spinning a wheel would be novel for ever.
                at = model.jnt_qposadr[index]
                readings |= {
                    f"{name}.cos": self._cosines[:, at, None],
                    f"{name}.sin": self._sines[:, at, None],
                }
            else:
                readings[f"{name}.qpos"] = self.joint(name).qpos
            readings[f"{name}.qvel"] = self.joint(name).qvel
        for name, first, count in zip(
            names(model, "actuator"), model.actuator_actadr, model.actuator_actnum, strict=True
        ):
            if count:
                readings[f"{name}.act"] = self.act[:, first : first + count]
        for name, mocap in zip(names(model, "body"), model.body_mocapid, strict=True):
            if mocap >= 0:
                readings[f"{name}.mocap_pos"] = self.body(name).mocap_pos
                readings[f"{name}.mocap_quat"] = self.body(name).mocap_quat
        return readings | {f"{name}.data": self.sensor(name).data for name in names(model, "sensor")}
