"""The coverage grid: cubic cells over the table, and which of them an arm can carry a cube to."""

import functools
import math

import torch
from torch import Tensor

from cig_envs.robomanip import arms

CELL = 0.03
# Layers, rows and columns (z, y, x). The top layer is out of reach, and takes all that flies higher.
SHAPE = (15, 22, 24)
# Half the table's length and width, inside its panes.
TABLE = (SHAPE[2] * CELL / 2, SHAPE[1] * CELL / 2)
CORNER = (-TABLE[0], -TABLE[1], 0.0)


class Grid:
    def __init__(self, device: torch.device | str = "cpu") -> None:
        layers, rows, columns = SHAPE
        self._corner = torch.tensor(CORNER, device=device)
        self._last = torch.tensor([columns - 1, rows - 1, layers - 1], device=device)
        self._strides = torch.tensor([1, columns, rows * columns], device=device)

    def cells(self, points: Tensor) -> Tensor:
        """The flat index of the cell nearest to each point."""
        index = ((points - self._corner) / CELL).long().clamp_(min=0).minimum(self._last)
        return (index * self._strides).sum(-1)


@functools.cache
def reachable_cells() -> Tensor:
    """Cells whose centre a tip can reach within the joint limits, with the wrist above the table."""
    z, y, x = torch.meshgrid(*[(torch.arange(size) + 0.5) * CELL for size in SHAPE], indexing="ij")
    centres = torch.stack([x, y, z], -1) + torch.tensor(CORNER)
    yaw, out, up = arms.Kinematics().cylindrical(centres[..., None, :])
    in_base = ((out < arms.BASE_RADIUS + CELL / 2) & (up < arms.BASE_RADIUS)).any(-1)
    facing = (yaw.abs() <= arms.UPPER[0]) & _in_arm_plane(out, up)
    overhead = (math.pi - yaw.abs() <= arms.UPPER[0]) & _in_arm_plane(-out, up)
    return (facing | overhead).any(-1) & ~in_base


def _in_arm_plane(out: Tensor, up: Tensor) -> Tensor:
    """Whether any pitch of the hand, tried every 4 degrees, reaches each point."""
    pitch = torch.deg2rad(torch.arange(-140.0, 260.0, 4.0))
    joints = arms.bend(out[..., None], up[..., None], pitch)
    # The comparisons are strict, so an elbow that stopped short at 0 or π fails them.
    allowed = ((joints > torch.tensor(arms.LOWER[1:4])) & (joints < torch.tensor(arms.UPPER[1:4]))).all(-1)
    wrist_height = arms.SHOULDER_HEIGHT + up[..., None] - arms.LINKS[2] * pitch.cos()
    return (allowed & (wrist_height >= CELL / 2)).any(-1)
