"""MuJoCo's own engine, on the CPU."""

import contextlib
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import mujoco
import numpy as np
import torch
from mujoco.batch import Batch, SimulationError
from torch import Tensor

from cig_envs.physics.base import INERTIAL_FIELDS, Physics

log = logging.getLogger(__name__)


class MujocoPhysics(Physics):
    """Steps in float64 on as many threads as torch has, with the same bits for any number of them."""

    def __init__(
        self, model: mujoco.MjModel, num_worlds: int, substeps: int = 1, outputs: Sequence[str] = ()
    ) -> None:
        super().__init__(model, num_worlds, substeps)
        self._batch = batch = Batch(model, self.num_worlds, min(torch.get_num_threads(), self.num_worlds))
        # Without a stage, derived fields would be one substep old.
        self._stage = mujoco.mjtStage.mjSTAGE_ACC if outputs else mujoco.mjtStage.mjSTAGE_NONE
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            derived = {name: torch.from_numpy(batch.bind(name)) for name in outputs}
        self._adopt(torch.from_numpy(batch.state), derived)
        # Positions and velocities, which follow the time.
        self._motion = batch.state[:, 1 : 1 + model.nq + model.nv]
        self._warned: set[int] = set()

    def reset(self, mask: Tensor, **start: Tensor) -> None:
        self._reset(np.flatnonzero(mask.cpu().numpy()), start)

    def _reset(self, worlds: np.ndarray, start: Mapping[str, Tensor]) -> None:
        if not worlds.size:
            return
        # The state is all that decides the future, and writing it is much quicker than MuJoCo's reset.
        self._batch.state[worlds] = self._default_state
        if self._batch.warning[worlds].any():
            self._batch.reset(worlds, stage=mujoco.mjtStage.mjSTAGE_NONE)
        for name, values in start.items():
            self.fields[name].numpy()[worlds] = values.numpy(force=True)[worlds]
        if self._stage != mujoco.mjtStage.mjSTAGE_NONE:
            self._exhausted_by(self._batch.forward, ids=worlds)

    def scale(self, mask: Tensor, factors: Mapping[str, Tensor]) -> None:
        worlds = np.flatnonzero(mask.cpu().numpy())
        if not worlds.size:
            return
        for name, factor in factors.items():
            self._batch.expand(name)[worlds] = getattr(self.model, name) * factor.cpu().numpy()[worlds]
        if not INERTIAL_FIELDS.isdisjoint(factors):
            self._batch.set_const(worlds)

    def _advance(self) -> Tensor:
        batch = self._batch
        # Checked here because MuJoCo clamps an infinite control, and wipes it if the world diverges.
        fault = ~np.isfinite(self.ctrl.numpy()).all(axis=1)
        fault[self._exhausted_by(batch.step, nstep=self.substeps, stage=self._stage)] = True
        # MuJoCo restarts a diverged world in silence; only these counters tell.
        warned = batch.warning[:, :, 1].any(axis=1)
        if warned.any():
            fault |= warned
            self._log_new_warnings()
        # Its own check comes before a time step, so it has not seen the last one's result.
        fault |= ~(np.abs(self._motion).max(axis=1, initial=0) < mujoco.mjMAXVAL)
        self._reset(np.flatnonzero(fault), {})
        return torch.from_numpy(fault)

    def _log_new_warnings(self) -> None:
        details, counts = np.moveaxis(self._batch.warning, -1, 0)
        for kind in sorted(set(counts.nonzero()[1].tolist()) - self._warned):
            self._warned.add(kind)
            text = mujoco.mju_warningText(kind, int(details[counts[:, kind].argmax(), kind]))
            log.warning("MuJoCo: %s Repeats are only counted as faults.", text)

    def _exhausted_by(self, call: Callable[..., None], **arguments: Any) -> list[int]:
        """The worlds whose contacts use up the solver's stack, which MuJoCo raises instead of counting."""
        try:
            with _no_console():
                call(**arguments)
        except SimulationError as error:
            if any("mj_stackAlloc" not in self._batch.error(world) for world in error.ids):
                raise
            return list(error.ids)
        return []


@contextlib.contextmanager
def _no_console() -> Iterator[None]:
    """MuJoCo would print a warning for every world, each time that it diverges."""
    config = mujoco.MjLogConfig.get()
    before, config.logto_console = config.logto_console, False
    config.set()
    try:
        yield
    finally:
        config.logto_console = before
        config.set()
