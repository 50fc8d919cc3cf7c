"""RoboManip-v2's episodes: actions, observations and success, in torch alone."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from cig_envs.core import Core, Outcome
from cig_envs.physics import Physics
from cig_envs.rendering import Renderer
from cig_envs.robomanip import arms
from cig_envs.robomanip.grid import TABLE, Grid, reachable_cells
from cig_envs.robomanip.layout import (
    DIFFICULTIES,
    JITTER,
    MAX_CUBES,
    TASKS,
    TELEVISION_RADIUS,
    generate_layout,
)
from cig_envs.robomanip.scene import SUBSTEPS, TIME_STEP, build_model
from cig_envs.robomanip.scenery import CAMERA, scenery

ARM_JOINTS = 2 * len(arms.JOINTS)
TELEVISION_CHANNELS = 4
# Slower than this, in metres a second, a cube counts as still.
STILL_SPEED = 0.01
# Closer than this to the table or to the cube below, a cube counts as resting on it.
RESTING_GAP = 0.004
# A gripper holds a cube that is in the air with its centre this close to the tip.
HOLDING_DISTANCE = 0.02


class RoboManip(Core):
    """Two arms, each with five joints and a gripper, and a sparse task for the red cube.

    docs/robomanip.md gives the tasks, the observation's channels and the coverage grid.
    """

    render_fps = 1 / (TIME_STEP * SUBSTEPS)

    def __init__(
        self,
        num_envs: int = 1,
        device: torch.device | str = "cpu",
        *,
        task: str = "push",
        difficulty: str = "medium",
        television: bool = False,
        max_episode_steps: int | None = None,
    ) -> None:
        if task not in TASKS:
            raise ValueError(f"task must be one of {', '.join(TASKS)}, not {task!r}")
        if difficulty not in DIFFICULTIES:
            raise ValueError(f"difficulty must be one of {', '.join(DIFFICULTIES)}, not {difficulty!r}")
        if not isinstance(television, bool):
            raise ValueError(f"television must be True or False, not {television!r}")
        if max_episode_steps is None:
            max_episode_steps = 150 if task == "handover" else 100
        super().__init__(num_envs, device, max_episode_steps)
        self.task, self.difficulty, self.television = task, difficulty, television
        low, high = _observation_bounds(television)
        self.observation_space = gym.spaces.Box(low, high)
        self.action_space = gym.spaces.Box(-1, 1, (ARM_JOINTS,), np.float32)
        self.kinematics = arms.Kinematics(self.device)
        self._renderer: Renderer | None = None
        self._grid = Grid(self.device)
        self._low, self._high = self._tensor(low), self._tensor(high)
        self._stride = self._tensor(arms.STRIDE * 2)

    def _tensor(self, values: object) -> Tensor:
        return torch.tensor(np.array(values), dtype=torch.float32, device=self.device)

    def _generate(self, rng: np.random.Generator) -> Tensor:
        self.close()
        self.layout = layout = generate_layout(rng, self.task, DIFFICULTIES[self.difficulty])
        model = build_model(layout)
        self.physics = Physics(model, self.num_envs, SUBSTEPS)
        # Contacts are soft, so a cube at rest has sunk in a little. Let it, once, and start there.
        settling = Physics(model, 1, substeps=100)
        settling.qpos[0, :ARM_JOINTS] = torch.tensor(arms.HOME * 2)
        settling.step(settling.qpos[:, :ARM_JOINTS])
        self._start = self._tensor(settling.qpos.numpy())
        self._half_sizes = self._tensor([cube.half_size for cube in layout.cubes])
        self._goal = self._tensor(layout.goal)
        self._television = self._tensor(layout.television)
        self._spares = torch.zeros(self.num_envs, 10 * (MAX_CUBES - len(layout.cubes)), device=self.device)
        return reachable_cells().clone()

    def _poses(self, qpos: Tensor) -> Tensor:
        """A `[worlds, cubes, 7]` view of the positions and quaternions of the cubes in play."""
        return qpos[:, ARM_JOINTS:].unflatten(1, (MAX_CUBES, 7))[:, : len(self.layout.cubes)]

    def _begin(self, mask: Tensor) -> None:
        qpos = self._start.repeat(self.num_envs, 1)
        poses = self._poses(qpos)
        draws = torch.empty_like(poses[..., :3]).uniform_(-1, 1, generator=self.generator)
        poses[..., :2].add_(draws[..., :2], alpha=JITTER)
        half_turn = draws[..., 2] * (math.pi / 8)
        poses[..., 3], poses[..., 6] = half_turn.cos(), half_turn.sin()
        self.physics.reset(mask, qpos)
        self._read()

    def _read(self) -> None:
        """Bring the physics' state to this device."""
        qpos = self.physics.qpos.to(self.device, torch.float32)
        qvel = self.physics.qvel.to(self.device, torch.float32)
        self.joints, self._joint_speeds = qpos[:, :ARM_JOINTS], qvel[:, :ARM_JOINTS]
        self.poses = self._poses(qpos)
        self._centres = self.poses[..., :3]
        self._velocities = qvel[:, ARM_JOINTS:].unflatten(1, (MAX_CUBES, 6))[:, : len(self.layout.cubes), :3]
        self._tips = self.kinematics.tips(self.joints.unflatten(1, (2, -1)))
        self._watching = ((self._tips - self._television).norm(dim=-1) < TELEVISION_RADIUS).any(-1)

    def _advance(self, action: Tensor) -> Outcome:
        if action.shape != self.joints.shape:
            raise ValueError(f"action must have shape {tuple(self.joints.shape)}, not {tuple(action.shape)}")
        fault = self.physics.step(self.joints + action.clamp(-1, 1) * self._stride).to(self.device)
        self._read()
        moving = self._velocities.norm(dim=-1) > STILL_SPEED
        stacked = self._stacked()
        in_air = (self._clearances() > RESTING_GAP) & ~stacked.any(-1)
        success = self._success(moving, in_air, stacked) & ~fault
        info = {
            "success": success,
            "object_moving": moving.any(-1),
            "object_in_air": in_air.any(-1),
            "noise_time": self._watching,
        }
        return Outcome(success.float(), success.clone(), info, fault)

    def _clearances(self) -> Tensor:
        """The height of each cube's lowest corner."""
        _, _, height, w, x, y, z = self.poses.unbind(-1)
        # The last row of the rotation matrix, halved.
        drop = (x * z - w * y).abs() + (y * z + w * x).abs() + (0.5 - x * x - y * y).abs()
        return height - 2 * self._half_sizes * drop

    def _stacked(self) -> Tensor:
        """`[worlds, i, j]`: cube i sits on cube j."""
        offsets = self._centres[:, :, None] - self._centres[:, None]
        gaps = offsets[..., 2] - self._half_sizes[:, None] - self._half_sizes
        return (gaps.abs() < RESTING_GAP) & (offsets[..., :2].norm(dim=-1) < self._half_sizes)

    def _success(self, moving: Tensor, in_air: Tensor, stacked: Tensor) -> Tensor:
        centre = self._centres[:, 0]
        at_goal = (centre - self._goal).norm(dim=-1) < self.layout.goal_radius
        if self.task == "push":
            return at_goal & ~in_air[:, 0]
        gripped = (self._tips - centre[:, None]).norm(dim=-1) < HOLDING_DISTANCE
        if self.task == "stack":
            return stacked[:, 0, 1] & ~(moving[:, 0] | in_air[:, 1] | gripped.any(-1))
        held = gripped.any(-1) if self.task == "lift" else gripped[:, 1 - self.layout.arm]
        return at_goal & in_air[:, 0] & held

    def _observe(self) -> Tensor:
        cubes = torch.cat([self.poses, self._velocities], -1).flatten(1)
        goal = self._goal.expand(self.num_envs, 3)
        parts = [self.joints, self._joint_speeds, self._tips.flatten(1), cubes, self._spares, goal]
        if self.television:
            noise = goal.new_empty(self.num_envs, TELEVISION_CHANNELS).uniform_(
                -1, 1, generator=self.generator
            )
            parts.append(torch.where(self._watching[:, None], noise, 0))
        return torch.cat(parts, 1).clamp_(self._low, self._high)

    def _cells(self) -> Tensor:
        return self._grid.cells(self._centres)

    def _state(self) -> dict[str, Tensor]:
        return {"physics": self.physics.state}

    def load_state_dict(self, state: dict[str, Any]) -> Tensor:
        obs = super().load_state_dict(state)
        self._read()
        return obs

    def render(self) -> np.ndarray:
        if self.layout_seed is None:
            raise RuntimeError("call reset() before render()")
        if self._renderer is None:
            self._renderer = Renderer(build_model(self.layout, scenery(self.layout, self.television)), CAMERA)
        return self._renderer.draw(self.physics.qpos[0].cpu().numpy())

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None


def _observation_bounds(television: bool) -> tuple[np.ndarray, np.ndarray]:
    """Limits are soft and impacts are brief, so the bounds leave room; observations are clipped to them."""
    stride, reach = np.array(arms.STRIDE * 2), sum(arms.LINKS)
    speeds = [20.0] * 5 + [2.0]
    tip = [arms.BASE_X[1] + reach, reach, arms.SHOULDER_HEIGHT + reach]
    cube = [TABLE[0] + 0.05, TABLE[1] + 0.05, 2.0] + [1.0] * 4 + [10.0] * 3
    noise = [1.0] * TELEVISION_CHANNELS * television
    rest = np.array(speeds * 2 + tip * 2 + cube * MAX_CUBES + tip + noise)
    low = np.concatenate([np.array(arms.LOWER * 2) - stride, -rest])
    high = np.concatenate([np.array(arms.UPPER * 2) + stride, rest])
    return low.astype(np.float32), high.astype(np.float32)
