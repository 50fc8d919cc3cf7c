"""Making a user's task and calling its functions, with errors that name the function at fault."""

import difflib
import inspect
from typing import Any

import torch
from torch import Tensor

from cig_envs.checks import known_settings
from cig_envs.mjcf.scene import Scene
from cig_envs.mjcf.settings import SETTING_NAMES, SceneSettings
from cig_envs.mjcf.task import MjcfTask


def make_task(task: type[MjcfTask], keywords: dict[str, Any]) -> tuple[MjcfTask, SceneSettings]:
    """Share the keywords between the task and the environment."""
    _refuse_misspelt_pay(task)
    own = inspect.signature(task).parameters
    keywords = {**task.settings, **keywords}
    known_settings("a scene" if task is MjcfTask else task.__name__, keywords, [*own, *SETTING_NAMES])
    try:
        arguments = inspect.signature(task).bind(**{key: keywords[key] for key in own if key in keywords})
    except TypeError as error:
        raise ValueError(f"cannot make {task.__name__}: {error}; give it with --env-kwargs") from error
    settings = SceneSettings(**{key: keywords[key] for key in SETTING_NAMES if key in keywords})
    return task(*arguments.args, **arguments.kwargs), settings


def _refuse_misspelt_pay(task: type[MjcfTask]) -> None:
    """A task with only `rewards` or `is_success` would train to the end and never be paid."""
    if task.reward is not MjcfTask.reward or task.success is not MjcfTask.success:
        return
    for name in sorted(set(dir(task)) - set(dir(MjcfTask))):
        near = difflib.get_close_matches(name, ("reward", "success"), cutoff=0.8)
        if near and not name.startswith("_") and callable(getattr(task, name)):
            raise ValueError(
                f"{task.__name__} has no reward or success. Rename its {name} to {near[0]}, "
                f"or to _{name} if it is not meant to pay"
            )


class TaskCalls:
    def __init__(self, task: MjcfTask, scene: Scene) -> None:
        self._task, self._scene, self._worlds = task, scene, scene.num_worlds

    def goal(self) -> Tensor:
        return self.rows("goal", self._task.goal(self._scene))

    def observe(self) -> dict[str, Tensor]:
        seen = self._task.observe(self._scene)
        named = seen if hasattr(seen, "items") else {"observation": seen}
        return {name: self.rows("observe", value) for name, value in named.items()}

    def ask(self, method: str, dtype: torch.dtype) -> Tensor | None:
        """One value for each world, or None if the task has no such function."""
        if getattr(type(self._task), method) is getattr(MjcfTask, method):
            return None
        value = getattr(self._task, method)(self._scene)
        fits = isinstance(value, Tensor) and value.shape in ((self._worlds,), (self._worlds, 1))
        if not fits or (dtype == torch.bool and value.dtype != dtype):
            raise self._misfit(method, f"one {'boolean' if dtype == torch.bool else 'number'}", value)
        return value.flatten().to(dtype)

    def rows(self, method: str, value: object) -> Tensor:
        if not isinstance(value, Tensor) or value.shape[:1] != (self._worlds,):
            raise self._misfit(method, "a row", value)
        return (value[:, None] if value.ndim == 1 else value.flatten(1)).float()

    def _misfit(self, method: str, wanted: str, value: object) -> ValueError:
        got = (
            f"{value.dtype} of shape {list(value.shape)}"
            if isinstance(value, Tensor)
            else type(value).__name__
        )
        return ValueError(
            f"{type(self._task).__name__}.{method} must give a tensor with {wanted} for each of the "
            f"{self._worlds} worlds, not {got}"
        )
