"""Coverage of any scene: a row of cells along each joint's range."""

import math

import mujoco
import numpy as np
import torch
from torch import Tensor

CELLS = 64


class JointGrid:
    """A row for each hinge and slide, and three for a ball's rotation or a free body's position.

    What has no limits of its own spans a turn, or the scene's extent about where it starts.
    """

    def __init__(self, start: mujoco.MjData, device: torch.device) -> None:
        rows = [row for joint in range(start.model.njnt) for row in _rows(start, joint)]
        columns, low, high, wraps = torch.tensor(rows, dtype=torch.float32, device=device).reshape(-1, 4).T
        self._columns, self._low, self._width, self._wraps = columns.long(), low, high - low, wraps.bool()
        self._firsts = torch.arange(len(rows), device=device) * CELLS
        self.shape = (len(rows), CELLS)

    def cells(self, qpos: Tensor) -> Tensor:
        shares = (qpos.index_select(1, self._columns) - self._low) / self._width
        shares = torch.where(self._wraps, shares % 1, shares)
        return (shares * CELLS).long().clamp_(0, CELLS - 1) + self._firsts


def _rows(start: mujoco.MjData, joint: int) -> list[tuple[int, float, float, bool]]:
    """The column of `qpos`, its range, and whether it wraps round."""
    model = start.model
    kind, first = mujoco.mjtJoint(model.jnt_type[joint]), int(model.jnt_qposadr[joint])
    limited, reach = model.jnt_limited[joint], model.stat.extent / 2
    low, high = model.jnt_range[joint] if limited else (-math.inf, math.inf)
    if kind == mujoco.mjtJoint.mjJNT_HINGE:
        return [(first, low, high, False) if limited else (first, -math.pi, math.pi, True)]
    if kind == mujoco.mjtJoint.mjJNT_BALL:
        most = math.sin(min(high, math.pi) / 2)
        return [(first + axis, -most, most, False) for axis in (1, 2, 3)]
    centres = np.clip(start.qpos[first : first + (3 if kind == mujoco.mjtJoint.mjJNT_FREE else 1)], low, high)
    return [
        (first + axis, max(low, centre - reach), min(high, centre + reach), False)
        for axis, centre in enumerate(centres)
    ]
