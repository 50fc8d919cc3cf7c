"""A scene's episodes: the task's functions over the batched physics."""

import os
from pathlib import Path
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
import torch
from torch import Tensor

from cig_envs.core import Core, Outcome
from cig_envs.mjcf.calls import TaskCalls, make_task
from cig_envs.mjcf.drive import Drive
from cig_envs.mjcf.grid import JointGrid
from cig_envs.mjcf.model import find, fingerprint, fit_control_rate, load_model, start_data
from cig_envs.mjcf.scene import OUTPUTS, Scene, Start
from cig_envs.mjcf.task import MjcfTask
from cig_envs.physics import make_physics
from cig_envs.randomisation import Randomisation, scaled_fields
from cig_envs.rendering import Renderer, limit_picture

_FINITE_TRIES = 16


class MjcfEnv(Core):
    """`task` in the scene `mjcf`, or in its own. Keywords are `SceneSettings`, or the task's own."""

    def __init__(
        self,
        mjcf: str | os.PathLike[str] | None = None,
        task: type[MjcfTask] = MjcfTask,
        num_envs: int = 1,
        device: torch.device | str = "cpu",
        /,
        **keywords: Any,
    ) -> None:
        self.task, settings = make_task(task, keywords)
        super().__init__(num_envs, device, settings.max_episode_steps)
        self.path = Path(mjcf).expanduser() if mjcf else task.scene_path()
        model = load_model(self.path, self.task.edit)
        substeps = fit_control_rate(model, settings.control_rate)
        self.control_period = period = substeps * model.opt.timestep
        self.render_fps = 1 / period
        self._camera = (
            _tracking_camera(model) if settings.camera is None else find(model, "camera", settings.camera)
        )
        self._renderer: Renderer | None = None

        ranges, first = settings.factor_ranges, start_data(model, settings.keyframe)
        self.physics = make_physics(
            model,
            self.num_envs,
            substeps,
            engine=settings.engine,
            device=self.device,
            outputs=OUTPUTS,
            scaled=scaled_fields(ranges),
        )
        self.randomisation = Randomisation(self.physics, ranges, self.generator, range(model.nbody))
        stride = period / settings.sweep_seconds if settings.actions == "relative" else None
        self.drive = Drive(model, self.num_envs, stride, settings.delays, self.generator)
        self.action_space = self.drive.action_space
        self.scene = Scene(model, self.physics.fields, self.generator)
        self._calls = TaskCalls(self.task, self.scene)
        self._start = Start(first, self.physics.fields, self.generator)
        self._grid = JointGrid(first, self.device)
        self._rehearse()

    def _rehearse(self) -> None:
        """Call each of the task's functions, to learn their sizes and to fail before a run is begun."""
        self._require_finite_start()
        self._place(self._everywhere)
        self.scene.goal = self._calls.goal().clone()
        self._judge()
        self.observation_names = [
            name if part.shape[1] == 1 else f"{name}[{index}]"
            for name, part in self._observed().items()
            for index in range(part.shape[1])
        ]
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (len(self.observation_names),), np.float32)
        self._require_finite()

    def _require_finite_start(self) -> None:
        """Checked apart from the physics, which would print a warning for each world."""
        start = self._start
        for _ in range(_FINITE_TRIES):
            start.rewind()
            self.task.reset(start)
            if torch.cat([field.flatten(1) for field in start.fields.values()], 1).isfinite().all(1).any():
                return
        raise ValueError(f"{type(self.task).__name__}.reset gives NaN or infinity in every world")

    def _require_finite(self) -> None:
        """Refuse a function that is never finite. One that is at times, or only at rest, may stay."""
        draws = torch.Generator().manual_seed(0)
        low, high = torch.tensor(self.drive.action_space.low), torch.tensor(self.drive.action_space.high)
        for _ in range(_FINITE_TRIES):
            if (method := self._not_finite()) is None:
                return
            self._begin(self._everywhere)
            shares = torch.rand(self.num_envs, len(low), generator=draws)
            self._advance(low.lerp(high, shares).to(self.device))
        raise ValueError(f"{type(self.task).__name__}.{method} gives NaN or infinity in every world")

    def _not_finite(self) -> str | None:
        """The first of the task's functions that is finite in no world."""
        values = {
            "goal": self.scene.goal,
            "observe": torch.cat(list(self._observed().values()), 1),
            **{name: self._calls.ask(name, torch.float32) for name in ("reward", "penalty")},
        }
        for method, value in values.items():
            if value is not None and not self._calls.rows(method, value).isfinite().all(1).any():
                return method
        return None

    def _generate(self, rng: np.random.Generator) -> Tensor:
        return torch.ones(self._grid.shape, dtype=torch.bool)

    def _place(self, mask: Tensor) -> None:
        start, scene = self._start, self.scene
        self.randomisation.redraw(mask)
        start.rewind()
        self.task.reset(start)
        self.physics.reset(mask, **start.fields)
        if self.drive.has_servos:
            self.drive.hold(start, self.physics.fields["actuator_length"].to(start.qpos))
            self.physics.reset(mask, **start.fields)
        self.drive.restart(mask, start.ctrl)
        scene.refresh()
        scene.action.masked_fill_(mask[:, None], 0)
        scene.previous_action.masked_fill_(mask[:, None], 0)

    def _begin(self, mask: Tensor) -> None:
        self._place(mask)
        goal = self.scene.goal
        goal.copy_(torch.where(mask[:, None], self._calls.goal(), goal))
        self._look()

    def _advance(self, action: Tensor) -> Outcome:
        scene, action = self.scene, action.detach().float()
        fault = self.physics.step(self.drive.send(action)).to(self.device)
        scene.refresh()
        scene.previous_action.copy_(scene.action)
        scene.action.copy_(self.drive.normalised(action))
        reward, terminated, info, _ = self._judge()
        fault = fault | ~(self._look() & reward.isfinite() & action.isfinite().all(1))
        return Outcome(
            reward, terminated, {name: value.masked_fill(fault, 0) for name, value in info.items()}, fault
        )

    def _judge(self) -> Outcome:
        success, failure = (self._calls.ask(name, torch.bool) for name in ("success", "failure"))
        reward, penalty = (self._calls.ask(name, torch.float32) for name in ("reward", "penalty"))
        terminated = ~self._everywhere if failure is None else failure
        info = {}
        if success is not None:
            info["success"] = success = success & ~terminated
            if self.task.success_ends_episode:
                terminated = terminated | success
        if reward is None:
            reward = torch.zeros(self.num_envs, device=self.device) if success is None else success.float()
        if penalty is not None:
            info["penalty"] = -penalty
            reward = reward - penalty
        return Outcome(reward, terminated, info)

    def _observed(self) -> dict[str, Tensor]:
        return self._calls.observe() | {"scene.goal": self.scene.goal} | self.drive.readings

    def _look(self) -> Tensor:
        """Keep the present observation, and return in which worlds it is finite."""
        seen = torch.cat(list(self._observed().values()), 1)
        self._seen = seen.nan_to_num(0, 0, 0)
        return (self._seen == seen).all(1)

    def _observe(self) -> Tensor:
        return self._seen.clone()

    def _cells(self) -> Tensor:
        return self._grid.cells(self.scene.qpos)

    def _state(self) -> dict[str, Tensor]:
        return {
            "physics": self.physics.state,
            "sent": self.drive.sent,
            "delay": self.drive.delay,
            "action": self.scene.action,
            "goal": self.scene.goal,
            **self.randomisation.factors,
        }

    def _restored(self) -> None:
        self.randomisation.apply(self._everywhere)

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "model": fingerprint(self.physics.model)}

    def load_state_dict(self, state: dict[str, Any]) -> Tensor:
        if state.get("model") != fingerprint(self.physics.model):
            raise ValueError(f"the scene {self.path.name} has changed since its state was saved")
        return super().load_state_dict(state)

    def render(self) -> np.ndarray:
        self._require_layout("render")
        if self._renderer is None:
            self._renderer = Renderer(limit_picture(self.physics.model), self._camera)
        pose = {
            name: self.physics.fields[name][0].cpu().numpy() for name in ("qpos", "mocap_pos", "mocap_quat")
        }
        return self._renderer.draw(**pose)

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None


def _tracking_camera(model: mujoco.MjModel) -> int | None:
    """A robot that has a camera to follow it may well leave the default view."""
    tracking = np.flatnonzero(model.cam_mode != int(mujoco.mjtCamLight.mjCAMLIGHT_FIXED))
    return int(tracking[0]) if tracking.size else None
