"""What a task may ask of a physics engine."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import mujoco
import numpy as np
from torch import Tensor

from cig_envs.checks import whole_number

# Scaling these fields changes constants that the solver derives from them.
INERTIAL_FIELDS = frozenset({"body_mass", "body_inertia"})

_STATE = mujoco.mjtState
WHOLE_STATE = _STATE.mjSTATE_INTEGRATION
_NAMED_STATE = {
    "time": _STATE.mjSTATE_TIME,
    "qpos": _STATE.mjSTATE_QPOS,
    "qvel": _STATE.mjSTATE_QVEL,
    "act": _STATE.mjSTATE_ACT,
    "ctrl": _STATE.mjSTATE_CTRL,
    "qfrc_applied": _STATE.mjSTATE_QFRC_APPLIED,
    "mocap_pos": _STATE.mjSTATE_MOCAP_POS,
    "mocap_quat": _STATE.mjSTATE_MOCAP_QUAT,
}


class Physics(ABC):
    """`num_worlds` copies of `model`.

    A row of `state` is MuJoCo's integration state: all that decides the future, the solver's warm start
    included. Copy it back and the worlds continue as they did. `fields` holds live views of its parts,
    under MjData's names, and the derived `outputs` that were asked for, which describe the state that
    the last `step` or `reset` left. Methods take tensors from any device.
    """

    state: Tensor
    fields: dict[str, Tensor]

    def __init__(self, model: mujoco.MjModel, num_worlds: int, substeps: int) -> None:
        self.num_worlds = whole_number("num_worlds", num_worlds, 1)
        self.substeps = whole_number("substeps", substeps, 1)
        if model.opt.enableflags & mujoco.mjtEnableBit.mjENBL_SLEEP:
            raise ValueError('sleeping bodies cannot be saved and restored: set <flag sleep="disable"/>')
        disable_log_file()
        self.model = model
        self._default_state = np.empty(mujoco.mj_stateSize(model, WHOLE_STATE))
        mujoco.mj_getState(model, mujoco.MjData(model), self._default_state, WHOLE_STATE)

    def _adopt(self, state: Tensor, outputs: Mapping[str, Tensor]) -> None:
        self.state, self.fields = state, dict(outputs)
        for name, part in _NAMED_STATE.items():
            # The parts lie in the order of their bits.
            start = mujoco.mj_stateSize(self.model, int(part) - 1)
            self.fields[name] = state[:, start : start + mujoco.mj_stateSize(self.model, part)]
        for name, size in (("mocap_pos", 3), ("mocap_quat", 4)):
            self.fields[name] = self.fields[name].unflatten(1, (self.model.nmocap, size))
        self.qpos, self.qvel, self.ctrl = (self.fields[name] for name in ("qpos", "qvel", "ctrl"))

    def step(self, ctrl: Tensor) -> Tensor:
        """Hold `ctrl` for `substeps` time steps, and return which worlds had a fault.

        A fault is a control or state that is not finite, a diverged world, or contacts that did not
        fit in memory. Such a world is left in the model's default state, so its values are finite.
        """
        if ctrl.shape != self.ctrl.shape:
            raise ValueError(f"ctrl must have shape {tuple(self.ctrl.shape)}, not {tuple(ctrl.shape)}")
        self.ctrl.copy_(ctrl.detach())
        return self._advance()

    @abstractmethod
    def _advance(self) -> Tensor:
        """The rest of `step`, once `ctrl` is set."""

    @abstractmethod
    def reset(self, mask: Tensor, **start: Tensor) -> None:
        """Give the masked worlds the model's default state, but for their rows of the fields in `start`."""

    @abstractmethod
    def scale(self, mask: Tensor, factors: Mapping[str, Tensor]) -> None:
        """In the masked worlds, set each named field of the model to its own value times a factor.

        A factor broadcasts to `[num_worlds, *the field's shape]`. It is no part of `state`.
        """


def disable_log_file() -> None:
    """Warnings still reach the console, but no MUJOCO_LOG.TXT lands in the working folder."""
    config = mujoco.MjLogConfig.get()
    config.logto_file = False
    config.set()
