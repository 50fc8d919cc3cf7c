"""Many worlds of any MuJoCo model, as tensors."""

from collections.abc import Mapping

import mujoco
import numpy as np
import torch
from mujoco.batch import Batch, SimulationError
from torch import Tensor

from cig_envs.checks import whole_number


class Physics:
    """`num_worlds` copies of `model`, stepped on as many CPU threads as torch has.

    `qpos`, `qvel` and `ctrl` are live `[num_worlds, size]` views of `state`, which holds all that
    decides the future, the solver's warm start included: copy it back and the worlds continue bit for
    bit. Methods take tensors from any device.
    """

    def __init__(self, model: mujoco.MjModel, num_worlds: int, substeps: int = 1) -> None:
        num_worlds = whole_number("num_worlds", num_worlds, 1)
        if model.opt.enableflags & mujoco.mjtEnableBit.mjENBL_SLEEP:
            raise ValueError('sleeping bodies cannot be saved and restored: set <flag sleep="disable"/>')
        _disable_log_file()
        self.model = model
        self.substeps = whole_number("substeps", substeps, 1)
        self._batch = Batch(model, num_worlds, min(torch.get_num_threads(), num_worlds))
        self.state = torch.from_numpy(self._batch.state)
        self.qpos = torch.from_numpy(self._batch.bind("qpos"))
        self.qvel = torch.from_numpy(self._batch.bind("qvel"))
        self.ctrl = torch.from_numpy(self._batch.bind("ctrl"))

    def reset(self, mask: Tensor, qpos: Tensor | None = None) -> None:
        """Give the masked worlds the model's default state, at their rows of `qpos` if it is given."""
        worlds = np.flatnonzero(mask.cpu().numpy())
        self._reset(worlds)
        if qpos is not None and worlds.size:
            self.qpos.numpy()[worlds] = qpos.cpu().numpy()[worlds]

    def scale(self, mask: Tensor, factors: Mapping[str, Tensor]) -> None:
        """In the masked worlds, set each named field of the model to its own value times a factor.

        A factor broadcasts to `[num_worlds, *the field's shape]`. It is no part of `state`.
        """
        worlds = np.flatnonzero(mask.cpu().numpy())
        if worlds.size:
            for name, factor in factors.items():
                self._batch.expand(name)[worlds] = getattr(self.model, name) * factor.cpu().numpy()[worlds]
            self._batch.set_const(worlds)

    def step(self, ctrl: Tensor) -> Tensor:
        """Hold `ctrl` for `substeps` time steps, and return which worlds had a fault.

        A fault is a control or state that is not finite, a diverged world, or contacts that did not
        fit in memory. Such a world is left in the model's default state, so its values are finite.
        """
        if ctrl.shape != self.ctrl.shape:
            raise ValueError(f"ctrl must have shape {tuple(self.ctrl.shape)}, not {tuple(ctrl.shape)}")
        batch = self._batch
        self.ctrl.copy_(ctrl.detach())
        # Checked here because MuJoCo clamps an infinite control, and wipes it if the world diverges.
        fault = ~np.isfinite(self.ctrl.numpy()).all(axis=1)
        try:
            batch.step(nstep=self.substeps)
        except SimulationError as error:
            # Too many contacts can exhaust the solver's stack, which MuJoCo raises instead of counting.
            fault[error.ids] = True
            if any("mj_stackAlloc" not in batch.error(world) for world in error.ids):
                raise
        # MuJoCo restarts a diverged world in silence; only these counters tell.
        fault |= batch.warning[:, :, 1].any(axis=1)
        # Its own check comes before a time step, so it has not seen the last one's result.
        for values in (self.qpos.numpy(), self.qvel.numpy()):
            fault |= ~(np.abs(values) < mujoco.mjMAXVAL).all(axis=1)
        self._reset(np.flatnonzero(fault))
        return torch.from_numpy(fault)

    def _reset(self, worlds: np.ndarray) -> None:
        if worlds.size:
            self._batch.reset(worlds, stage=mujoco.mjtStage.mjSTAGE_NONE)


def _disable_log_file() -> None:
    """Warnings still reach the console, but no MUJOCO_LOG.TXT lands in the working folder."""
    config = mujoco.MjLogConfig.get()
    config.logto_file = False
    config.set()
