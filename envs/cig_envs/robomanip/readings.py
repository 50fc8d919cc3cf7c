"""The scene's state as the task sees it: the observation's channels, and how the cubes lie."""

import numpy as np
import torch
from torch import Tensor

from cig_envs.physics import Physics
from cig_envs.robomanip import arms
from cig_envs.robomanip.grid import TABLE
from cig_envs.robomanip.layout import MAX_CUBES, Layout
from cig_envs.robomanip.scene import ARM_NAMES, cube_columns

# Joints, their speeds, tips, cubes and the goal. A cube is a position, a quaternion and a velocity.
WIDTHS = (arms.NUM_JOINTS, arms.NUM_JOINTS, 6, 10 * MAX_CUBES, 3)
# Closer than this to the table or to the cube below, a cube counts as resting on it.
RESTING_GAP = 0.004


def bounds() -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest value of each channel. Limits and contacts are soft, so they leave room."""
    stride, reach = np.array(arms.STRIDE * 2), sum(arms.LINKS)
    speeds = [20.0] * 5 + [2.0]
    tip = [arms.BASE_X[1] + reach, reach, arms.SHOULDER_HEIGHT + reach]
    cube = [TABLE[0] + 0.05, TABLE[1] + 0.05, 2.0] + [1.0] * 4 + [10.0] * 3
    rest = np.array(speeds * 2 + tip * 2 + cube * MAX_CUBES + tip)
    low = np.concatenate([np.array(arms.LOWER * 2) - stride, -rest])
    high = np.concatenate([np.array(arms.UPPER * 2) + stride, rest])
    return low, high


def channel_names() -> list[str]:
    joints = [f"{arm}_{joint}" for arm in ARM_NAMES for joint in arms.JOINTS]
    cube = ("x", "y", "z", "qw", "qx", "qy", "qz", "vx", "vy", "vz")
    return [
        *(f"{joint}.{kind}" for kind in ("position", "velocity") for joint in joints),
        *(f"{arm}_tip.{axis}" for arm in ARM_NAMES for axis in "xyz"),
        *(f"cube{index}.{part}" for index in range(MAX_CUBES) for part in cube),
        *(f"goal.{axis}" for axis in "xyz"),
    ]


class Readings:
    """`values` has a row of channels for each world, and the named tensors are live views of it.

    At a few dozen worlds a tensor operation costs the same whatever its size, and taking a view is one.
    So the views are taken once, and cover only the cubes in play; a spare cube's channels stay zero.
    Make it while `physics` is at the start of an episode.
    """

    def __init__(self, physics: Physics, layout: Layout, device: torch.device) -> None:
        count = len(layout.cubes)
        self.values = torch.zeros(len(physics.qpos), sum(WIDTHS), device=device)
        self.joints, speeds, tips, cubes, goal = self.values.split(list(WIDTHS), 1)
        goal.copy_(torch.from_numpy(layout.goal))
        self.tips = tips.unflatten(1, (2, 3))
        self.poses, self.velocities = cubes.unflatten(1, (MAX_CUBES, 10))[:, :count].split([7, 3], -1)
        self.centres, self._quaternions = self.poses.split([3, 4], -1)
        self._heights = self.centres[..., 2]
        self._arms = self.joints.unflatten(1, (2, -1))
        self._true_poses = cube_columns(physics.qpos, count)
        self._sources = (
            (self.joints, physics.qpos[:, : arms.NUM_JOINTS]),
            (speeds, physics.qvel[:, : arms.NUM_JOINTS]),
            (self.poses, self._true_poses),
            (self.velocities, cube_columns(physics.qvel, count)[..., :3]),
        )
        self._kinematics = arms.Kinematics(device)
        half = self._half_sizes = torch.tensor([cube.half_size for cube in layout.cubes], device=device)
        # [i, j]: where cube i is, seen from cube j, when it sits on it; and how far off it may be.
        zeros = half.new_zeros(count, count)
        self._seats = torch.stack([zeros, zeros, half[:, None] + half], -1)
        self._leeway = torch.stack([zeros + half, zeros + half, zeros + RESTING_GAP], -1)
        self._uprights = _uprights().to(device)
        self.update()
        self._start = self.values[0].clone()

    def update(self) -> None:
        for view, source in self._sources:
            view.copy_(source)
        self.tips.copy_(self._kinematics.tips(self._arms))

    def restart(self, mask: Tensor) -> None:
        """A quicker `update`, after these worlds were reset: only the cubes' poses differ between starts."""
        torch.where(mask[:, None], self._start, self.values, out=self.values)
        self.poses.copy_(self._true_poses)

    def stacked(self) -> Tensor:
        """`[worlds, i, j]`: cube i sits on cube j."""
        offsets = self.centres.unsqueeze(2) - self.centres.unsqueeze(1)
        return ((offsets - self._seats).abs_() < self._leeway).all(-1)

    def off_table(self) -> Tensor:
        """`[worlds, cubes]`: the cube's lowest corner is clear of the table."""
        products = (self._quaternions.unsqueeze(-1) * self._quaternions.unsqueeze(-2)).flatten(-2)
        depths = (products @ self._uprights).abs_().sum(-1) * self._half_sizes
        return self._heights - depths > RESTING_GAP


def _uprights() -> Tensor:
    """Takes the products of a quaternion's components to the vertical part of each rotated axis."""
    w, x, y, z = range(4)
    terms = torch.zeros(4, 4, 3)
    terms[[x, w], [z, y], 0] = torch.tensor([2.0, -2.0])
    terms[[y, w], [z, x], 1] = 2.0
    terms[[w, x, y, z], [w, x, y, z], 2] = torch.tensor([1.0, -1.0, -1.0, 1.0])
    return terms.flatten(0, 1)
