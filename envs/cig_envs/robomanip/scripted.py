"""A scripted controller that solves each RoboManip task, to show that it can be solved."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from cig_envs.robomanip import arms
from cig_envs.robomanip.env import RoboManip
from cig_envs.robomanip.layout import Layout

DOWN, LEVEL = math.pi, math.pi / 2
OPEN, SHUT = arms.UPPER[5], 0.0
# Heights of the tip: clear of every cube, and with the fingers just off the table.
ABOVE, LOW = 0.075, 0.014
# Room left between the fixed finger and a cube as the gripper slides over it.
CLEARANCE = 0.005


class Waypoint(NamedTuple):
    """Where a gripper should be after `steps` more steps. Tensors have a row for each world."""

    steps: int
    tip: Tensor
    pitch: float
    roll: Tensor | float
    jaw: float


class ScriptedController:
    """Call it for each step's actions, from the first step of an episode on.

    It plans waypoints from where the cubes start, and follows straight lines between them by inverse
    kinematics. It acts only through the actions, so friction alone holds a cube.
    """

    def __init__(self, env: RoboManip) -> None:
        self.env = env
        self._kinematics = arms.Kinematics(env.device)
        self._starts: Tensor | None = None

    def __call__(self) -> Tensor:
        env = self.env
        if env.layout_seed is None:
            raise RuntimeError("reset the environment before calling its controller")
        cubes = env.readings.poses
        if self._starts is None or self._starts.shape != cubes.shape:
            self._starts = cubes
        self._starts = torch.where((env.elapsed == 0)[:, None, None], cubes, self._starts)
        plans = _Planner(env.layout, self._starts, self._kinematics).plans()
        poses = torch.stack([self._pose(arm, plans.get(arm, [])) for arm in range(2)], 1)
        yaw, out, up = self._kinematics.cylindrical(poses[..., :3])
        targets = torch.cat([yaw[..., None], arms.bend(out, up, poses[..., 3]), poses[..., 4:]], -1)
        return ((targets.flatten(1) - env.readings.joints) / poses.new_tensor(arms.STRIDE * 2)).clamp(-1, 1)

    def _pose(self, arm: int, plan: list[Waypoint]) -> Tensor:
        """Tip, pitch, roll and jaw for each world's present step."""
        env = self.env
        home = self._kinematics.tips(env.readings.joints.new_tensor([arms.HOME] * 2))[arm].expand(
            env.num_envs, 3
        )
        pose = last = _row(Waypoint(0, home, sum(arms.HOME[1:4]), *arms.HOME[4:]))
        time = env.elapsed[:, None] + 1
        for waypoint in plan:
            row = _row(waypoint)
            pose = pose + (row - last) * (time / waypoint.steps).clamp(0, 1)
            last, time = row, time - waypoint.steps
        return pose


def _row(waypoint: Waypoint) -> Tensor:
    zeros = torch.zeros_like(waypoint.tip[:, 0])
    return torch.column_stack([waypoint.tip, *(zeros + value for value in waypoint[2:])])


class _Planner:
    """Waypoints for the episodes whose cubes started at `poses`."""

    def __init__(self, layout: Layout, poses: Tensor, kinematics: arms.Kinematics) -> None:
        self.layout, self.poses, self.kinematics = layout, poses, kinematics
        self.arm = layout.arm
        self.goal = poses.new_tensor(layout.goal).expand(len(poses), 3)
        self.half_size = layout.cubes[0].half_size
        # A held cube lies against the fixed finger, this far from the tip.
        self.offset = arms.FINGER_OFFSET - self.half_size

    def plans(self) -> dict[int, list[Waypoint]]:
        """Waypoints for each arm that has work to do."""
        if self.layout.task == "handover":
            return self._handover()
        return {self.arm: {"push": self._push, "lift": self._lift, "stack": self._stack}[self.layout.task]()}

    def _push(self) -> list[Waypoint]:
        """Two fingers, a little apart, keep the cube from sliding off to one side."""
        start, gap = self.poses[:, 0, :3], 0.018
        along = torch.nn.functional.normalize(_at(self.goal - start, 0), dim=-1)
        heading = torch.atan2(along[:, 1], along[:, 0])
        middle = start.lerp(self.goal, 0.5)
        roll = self._roll(middle, heading, math.pi)
        heading = self._bearing(middle) - roll
        aside = _jaw_direction(heading) * (arms.FINGER_OFFSET - gap / 2)
        behind, end = start - 0.045 * along + aside, self.goal - 0.01 * along + aside
        route = [(14, _at(behind, ABOVE)), (4, _at(behind, ABOVE)), (10, _at(behind, LOW))]
        route += [(12, _at(behind.lerp(end, share / 4), LOW)) for share in range(1, 5)]
        # The roll undoes the arm's turning, counted from the middle so that it never wraps on the way.
        turns = [self._bearing(tip) - self._bearing(middle) for _, tip in route]
        return [Waypoint(*stop, DOWN, roll + turn, gap) for stop, turn in zip(route, turns, strict=True)]

    def _pick(self) -> list[Waypoint]:
        tip, roll = self._over(0, self.offset - CLEARANCE)
        return [
            Waypoint(11, _at(tip, ABOVE), DOWN, roll, OPEN),
            Waypoint(3, _at(tip, ABOVE), DOWN, roll, OPEN),
            Waypoint(8, _at(tip, self.half_size), DOWN, roll, OPEN),
            Waypoint(6, _at(tip, self.half_size), DOWN, roll, SHUT),
            Waypoint(5, _at(tip, ABOVE), DOWN, roll, SHUT),
        ]

    def _lift(self) -> list[Waypoint]:
        return [*self._pick(), Waypoint(25, self.goal, DOWN, 0, SHUT)]

    def _stack(self) -> list[Waypoint]:
        tip, roll = self._over(1, self.offset)
        height = self.layout.goal[2] + 0.002
        return [
            *self._pick(),
            Waypoint(20, _at(tip, ABOVE), DOWN, roll, SHUT),
            Waypoint(4, _at(tip, ABOVE), DOWN, roll, SHUT),
            Waypoint(8, _at(tip, height), DOWN, roll, SHUT),
            Waypoint(5, _at(tip, height), DOWN, roll, OPEN),
            Waypoint(10, _at(tip, height + 0.05), DOWN, roll, OPEN),
        ]

    def _handover(self) -> dict[int, list[Waypoint]]:
        """The hands meet level over the table's middle, one rolled a quarter turn so the fingers cross."""
        towards = math.cos(arms.HEADING[self.arm])

        def point(along: float, height: float = 0.0, aside: float = 0.0) -> Tensor:
            """From the meeting place, towards the arm that takes the cube."""
            return self.goal.new_tensor([towards * along, towards * aside, 0.14 + height]).expand_as(
                self.goal
            )

        meet, rise = point(0, aside=self.offset), self.offset - CLEARANCE
        give = [
            *self._pick(),
            Waypoint(16, meet, LEVEL, 0, SHUT),
            Waypoint(17, meet, LEVEL, 0, SHUT),
            Waypoint(4, meet, LEVEL, 0, OPEN),
            Waypoint(6, point(-0.045, 0.02, self.offset + CLEARANCE), LEVEL, 0, OPEN),
        ]
        take = [
            Waypoint(30, point(0.045, 0.02), LEVEL, LEVEL, OPEN),
            Waypoint(22, point(0.045, rise), LEVEL, LEVEL, OPEN),
            Waypoint(8, point(0, rise), LEVEL, LEVEL, OPEN),
            Waypoint(6, point(0, rise), LEVEL, LEVEL, SHUT),
            Waypoint(10, point(0, rise), LEVEL, LEVEL, SHUT),
            Waypoint(18, self.goal, DOWN, LEVEL, SHUT),
        ]
        return {self.arm: give, 1 - self.arm: take}

    def _over(self, cube: int, offset: float) -> tuple[Tensor, Tensor]:
        """A tip `offset` from a cube's centre towards the moving jaw, and a roll square to its faces."""
        centre, quaternion = self.poses[:, cube, :3], self.poses[:, cube, 3:]
        roll = self._roll(centre, 2 * torch.atan2(quaternion[:, 3], quaternion[:, 0]), math.pi / 2)
        return centre + offset * _jaw_direction(self._bearing(centre) - roll), roll

    def _roll(self, tip: Tensor, heading: Tensor, symmetry: float) -> Tensor:
        """The least roll that turns a downward hand to `heading`, give or take turns of `symmetry`."""
        return arms.wrap(self._bearing(tip) - heading, symmetry)

    def _bearing(self, tip: Tensor) -> Tensor:
        return self.kinematics.cylindrical(tip[:, None])[0][:, self.arm] + arms.HEADING[self.arm]


def _jaw_direction(heading: Tensor) -> Tensor:
    """The way the jaw opens when the hand points down."""
    return torch.stack([-heading.sin(), heading.cos(), torch.zeros_like(heading)], -1)


def _at(point: Tensor, height: float) -> Tensor:
    return torch.column_stack([point[:, :2], torch.full_like(point[:, 2], height)])
