"""The class that a user derives a task from."""

import inspect
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mujoco
from torch import Tensor

from cig_envs.mjcf.scene import Scene, Start


class MjcfTask:
    """Override what the task needs. With nothing overridden, a scene is explored for no reward.

    Every method works on all worlds at once, and keeps nothing on `self` from one call to the next,
    since that would not be saved. Keywords of `__init__` can be set with `--env-kwargs`.
    """

    # The scene. A relative path starts at the folder of the file that sets it.
    mjcf: str | os.PathLike[str] | None = None
    # The task's own defaults for the environment's settings, such as `control_rate`.
    settings: Mapping[str, Any] = {}
    success_ends_episode = True

    def edit(self, spec: mujoco.MjSpec) -> None:
        """Change the model before it is compiled, such as by adding a site or a sensor."""

    def reset(self, start: Start) -> None:
        """Write where episodes start. It runs at every step, and only worlds that restart take it."""

    def goal(self, scene: Scene) -> Tensor:
        """`[worlds, size]`, kept from each episode's first state as `scene.goal`, and observed."""
        return scene.qpos[:, :0]

    def observe(self, scene: Scene) -> Mapping[str, Tensor] | Tensor:
        """What the policy sees, by name. Each tensor has a row for each world."""
        return scene.readings

    def success(self, scene: Scene) -> Tensor | None:
        """`[worlds]` booleans: the task is solved now."""
        return None

    def failure(self, scene: Scene) -> Tensor | None:
        """`[worlds]` booleans: the episode ends here, unsolved."""
        return None

    def reward(self, scene: Scene) -> Tensor | None:
        """`[worlds]`. By default, success pays 1."""
        return None

    def penalty(self, scene: Scene) -> Tensor | None:
        """`[worlds]` costs, taken off the reward. They apply with `--explore-only` too."""
        return None

    @classmethod
    def scene_path(cls) -> Path:
        if cls.mjcf is None:
            raise ValueError(f"{cls.__name__} names no scene: set its mjcf attribute, or give --mjcf")
        path = Path(cls.mjcf).expanduser()
        if path.is_absolute():
            return path
        owner = next(base for base in cls.__mro__ if "mjcf" in vars(base))
        return Path(inspect.getfile(owner)).parent / path
