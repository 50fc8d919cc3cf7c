"""Choosing how to batch the environment that a user names."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from gymnasium.vector import SyncVectorEnv, VectorEnv

import cig_envs
from cig_envs import shells
from cig_envs.contract import BatchedEnv
from cig_robot.settings.batches import BATCHED_WORLDS, OUTSIDE_WORLDS
from cig_robot.training.envs.adapter import GymnasiumAdapter, SharedLayoutAdapter
from cig_robot.training.envs.recipe import AnyEnv, Recipe
from cig_robot.training.envs.serial import SerialWorlds
from cig_robot.training.envs.vector import VectorWorlds
from cig_robot.training.envs.workers import WorkerWorlds
from cig_robot.training.envs.worlds import Worlds


def make_env(
    env: str | Callable[..., AnyEnv],
    num_envs: int,
    device: torch.device | str,
    kwargs: Mapping[str, Any],
    *,
    workers: int = 0,
    render: bool = False,
) -> BatchedEnv:
    """Batch an id, a `module:id`, or a function that makes a single or a vector environment.

    `kwargs` go to the environment or the function. A vector environment keeps its own number of
    worlds. `workers` processes share the worlds of a single environment; ours are batched already.
    A `num_envs` of 0 takes the usual number.
    """
    if num_envs < 0:
        raise ValueError(f"num_envs must be 0 or more, not {num_envs}")
    if workers < 0:
        raise ValueError(f"workers must be 0 or more, not {workers}")
    if not (isinstance(env, str) or callable(env)):
        raise ValueError(f"env must be an id or a function that makes one, not a {type(env).__name__}")
    if isinstance(env, str) and cig_envs.find_id(env) is not None:
        return cig_envs.make_core(env, num_envs or BATCHED_WORLDS, device, **kwargs)

    num_envs = num_envs or OUTSIDE_WORLDS
    recipe = Recipe(env, dict(kwargs), num_envs, render)
    first = recipe(0)
    # Stepping its worlds directly spares the extra step that next-step autoreset takes.
    if type(first) is SyncVectorEnv:
        return _adapt(SerialWorlds(first.envs), first.envs, device)
    if isinstance(first, shells.VectorEnv) and first.core.device == torch.device(device):
        return first.core
    if isinstance(first, VectorEnv):
        return _adapt(VectorWorlds(first), [first], device)
    if workers == 0 or isinstance(first.unwrapped, shells.SingleEnv):
        envs = [first, *map(recipe, range(1, num_envs))]
        return _adapt(SerialWorlds(envs), envs, device)
    # Bad spaces are refused here, where the error needs no worker's traceback.
    SerialWorlds([first]).close()
    return GymnasiumAdapter(WorkerWorlds(recipe, num_envs, workers), device)


def make_scene(
    mjcf: str, task: str, num_envs: int, device: torch.device | str, kwargs: Mapping[str, Any]
) -> BatchedEnv:
    """A user's scene, a task named `module:Name` in its own scene, or that task in this scene."""
    from cig_envs.mjcf.lookup import find_task  # Other environments need not wait for MuJoCo.

    task_class = find_task(task) if task else cig_envs.MjcfTask
    return cig_envs.MjcfEnv(mjcf, task_class, num_envs or BATCHED_WORLDS, device, **kwargs)


def _adapt(worlds: Worlds, envs: Sequence[AnyEnv], device: torch.device | str) -> BatchedEnv:
    bases = [env.unwrapped for env in envs]
    cores = [base.core for base in bases if isinstance(base, shells.SingleEnv | shells.VectorEnv)]
    if len(cores) == len(envs) and len({type(core) for core in cores}) == 1:
        return SharedLayoutAdapter(worlds, device, cores)
    return GymnasiumAdapter(worlds, device)
