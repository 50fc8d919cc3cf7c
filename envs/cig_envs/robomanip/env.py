"""RoboManip-v2's episodes: actions, observations and success, in torch alone."""

import math

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.linalg import vector_norm

from cig_envs.checks import level, switch
from cig_envs.core import Core, Outcome
from cig_envs.physics import MujocoPhysics, check_engine, make_physics
from cig_envs.randomisation import Randomisation, scaled_fields
from cig_envs.rendering import Renderer
from cig_envs.robomanip import arms
from cig_envs.robomanip.grid import Grid, reachable_cells
from cig_envs.robomanip.layout import (
    DIFFICULTIES,
    JITTER,
    TASKS,
    TELEVISION_RADIUS,
    generate_layout,
)
from cig_envs.robomanip.readings import Readings, bounds, channel_names
from cig_envs.robomanip.scene import SUBSTEPS, TIME_STEP, build_model, cube_columns
from cig_envs.robomanip.scenery import CAMERA, scenery

TELEVISION_CHANNELS = 4
# Slower than this, in metres a second, a cube counts as still.
STILL_SPEED = 0.01
# A gripper holds a cube that is in the air with its centre this close to the tip.
HOLDING_DISTANCE = 0.02
HIDDEN_MASS_RANGE = (1 / 3, 3.0)


class RoboManip(Core):
    """Two arms, each with five joints and a gripper, and a sparse task for the red cube.

    docs/robomanip.md gives the tasks, the observation's channels and the coverage grid.
    """

    control_period = TIME_STEP * SUBSTEPS
    render_fps = 1 / (TIME_STEP * SUBSTEPS)

    def __init__(
        self,
        num_envs: int = 1,
        device: torch.device | str = "cpu",
        *,
        task: str = "push",
        difficulty: str = "medium",
        television: bool = False,
        hidden_masses: bool = False,
        max_episode_steps: int = 100,
        engine: str = "auto",
    ) -> None:
        if task not in TASKS:
            raise ValueError(f"task must be one of {', '.join(TASKS)}, not {task!r}")
        super().__init__(num_envs, device, max_episode_steps)
        self.task, self.television = task, switch("television", television)
        self.hidden_masses = switch("hidden_masses", hidden_masses)
        self._engine = check_engine(engine)
        self._difficulty = level(DIFFICULTIES, difficulty)
        low, high = bounds()
        self._low, self._high = self._tensor(low), self._tensor(high)
        noise = np.ones(TELEVISION_CHANNELS if television else 0)
        self.observation_space = gym.spaces.Box(
            np.append(low, -noise).astype(np.float32), np.append(high, noise).astype(np.float32)
        )
        self.observation_names = [*channel_names(), *(f"television[{index}]" for index in range(len(noise)))]
        self.action_space = gym.spaces.Box(-1, 1, (arms.NUM_JOINTS,), np.float32)
        self._stride = self._tensor(arms.STRIDE * 2)
        self._grid = Grid(self.device)
        self._renderer: Renderer | None = None

    def _tensor(self, values: ArrayLike) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def _generate(self, rng: np.random.Generator) -> Tensor:
        self.close()
        self.layout = layout = generate_layout(rng, self.task, self._difficulty)
        model = build_model(layout)
        ranges = {"masses": HIDDEN_MASS_RANGE} if self.hidden_masses else {}
        self.physics = make_physics(
            model,
            self.num_envs,
            SUBSTEPS,
            engine=self._engine,
            device=self.device,
            scaled=scaled_fields(ranges),
        )
        cubes = [model.body(f"cube{index}").id for index in range(len(layout.cubes))]
        self.randomisation = Randomisation(self.physics, ranges, self.generator, bodies=cubes)
        self._goal, self._television = self._tensor(layout.goal), self._tensor(layout.television)
        # Contacts are soft, so a cube at rest has sunk in a little. Let it, once, and start there.
        settling = MujocoPhysics(model, 1, substeps=100)
        home = torch.tensor([arms.HOME * 2])
        settling.qpos[:, : arms.NUM_JOINTS] = home
        settling.step(home)
        self._starts = self._tensor(settling.qpos.numpy()).repeat(self.num_envs, 1)
        poses = cube_columns(self._starts, len(layout.cubes))
        self._start_places, self._start_w, self._start_z = poses[..., :2], poses[..., 3], poses[..., 6]
        self._places = self._start_places.clone()
        self.physics.reset(self._everywhere, qpos=self._starts)
        self.readings = Readings(self.physics, layout, self.device)
        return reachable_cells().clone()

    def _begin(self, mask: Tensor) -> None:
        self._start_places.uniform_(-JITTER, JITTER, generator=self.generator).add_(self._places)
        # A quaternion holds half the angle, and a cube looks the same after a quarter turn.
        self._start_z.uniform_(-math.pi / 8, math.pi / 8, generator=self.generator)
        torch.cos(self._start_z, out=self._start_w)
        self._start_z.sin_()
        self.randomisation.redraw(mask)
        self.physics.reset(mask, qpos=self._starts)
        self.readings.restart(mask)

    def _advance(self, action: Tensor) -> Outcome:
        readings = self.readings
        targets = readings.joints.addcmul(action.clamp(-1, 1), self._stride)
        fault = self.physics.step(targets).to(self.device)
        readings.update()
        moving = vector_norm(readings.velocities, dim=-1) > STILL_SPEED
        stacked = readings.stacked()
        in_air = readings.off_table() & ~stacked.any(-1)
        success = self._success(moving, in_air, stacked) & ~fault
        info = {
            "success": success,
            "object_moving": moving.any(-1),
            "object_in_air": in_air.any(-1),
            "noise_time": self._at_television(),
        }
        return Outcome(success.float(), success.clone(), info, fault)

    def _success(self, moving: Tensor, in_air: Tensor, stacked: Tensor) -> Tensor:
        centre = self.readings.centres[:, 0]
        at_goal = _within(centre, self._goal, self.layout.goal_radius)
        if self.task == "push":
            return at_goal & ~in_air[:, 0]
        gripped = _within(self.readings.tips, centre[:, None], HOLDING_DISTANCE)
        if self.task == "stack":
            return stacked[:, 0, 1] & ~(moving[:, 0] | in_air[:, 1] | gripped.any(-1))
        held = gripped.any(-1) if self.task == "lift" else gripped[:, 1 - self.layout.arm]
        return at_goal & in_air[:, 0] & held

    def _at_television(self) -> Tensor:
        return _within(self.readings.tips, self._television, TELEVISION_RADIUS).any(-1)

    def _observe(self) -> Tensor:
        obs = self.readings.values.clamp(self._low, self._high)
        if not self.television:
            return obs
        noise = obs.new_empty(self.num_envs, TELEVISION_CHANNELS).uniform_(-1, 1, generator=self.generator)
        return torch.cat([obs, torch.where(self._at_television()[:, None], noise, 0)], 1)

    def _cells(self) -> Tensor:
        return self._grid.cells(self.readings.centres)

    def _state(self) -> dict[str, Tensor]:
        return {"physics": self.physics.state, "readings": self.readings.values, **self.randomisation.factors}

    def _restored(self) -> None:
        self.randomisation.apply(self._everywhere)

    def render(self) -> np.ndarray:
        self._require_layout("render")
        if self._renderer is None:
            self._renderer = Renderer(build_model(self.layout, scenery(self.layout, self.television)), CAMERA)
        return self._renderer.draw(self.physics.qpos[0].cpu().numpy())

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None


def _within(points: Tensor, centre: Tensor, radius: float) -> Tensor:
    return vector_norm(points - centre, dim=-1) < radius
