"""Choosing how to batch the environment that a user names."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from gymnasium.vector import SyncVectorEnv, VectorEnv

import cig_envs
from cig_envs.contract import BatchedEnv
from cig_robot.training.envs.adapter import GymnasiumAdapter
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
    """
    if num_envs < 1:
        raise ValueError(f"num_envs must be at least 1, not {num_envs}")
    if workers < 0:
        raise ValueError(f"workers must be 0 or more, not {workers}")
    if not (isinstance(env, str) or callable(env)):
        raise ValueError(f"env must be an id or a function that makes one, not a {type(env).__name__}")
    if isinstance(env, str) and (ours := cig_envs.find_id(env.removeprefix("cig_envs:"))) is not None:
        return cig_envs.make_core(ours, num_envs, device, **kwargs)
    return GymnasiumAdapter(_make_worlds(Recipe(env, dict(kwargs), num_envs, render), workers), device)


def _make_worlds(recipe: Recipe, workers: int) -> Worlds:
    first = recipe(0)
    # Stepping its worlds directly spares the extra step that next-step autoreset takes.
    if type(first) is SyncVectorEnv:
        return SerialWorlds(first.envs)
    if isinstance(first, VectorEnv):
        return VectorWorlds(first)
    if workers == 0:
        return SerialWorlds([first, *map(recipe, range(1, recipe.num_envs))])
    # Bad spaces are refused here, where the error needs no worker's traceback.
    SerialWorlds([first]).close()
    return WorkerWorlds(recipe, recipe.num_envs, workers)
