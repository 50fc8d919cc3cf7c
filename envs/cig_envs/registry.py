"""The environments by name. Nothing heavy is imported until one is made."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from cig_envs.checks import known_settings

if TYPE_CHECKING:
    import torch

    from cig_envs.core import Core


class Entry(NamedTuple):
    core: str
    # Gymnasium wants the core's default before the core is imported. A test keeps the two equal.
    max_episode_steps: int


_ENTRIES = {
    "RoboManip-v2": Entry("cig_envs.robomanip:RoboManip", 100),
    "MazeWorld-v3": Entry("cig_envs.light.maze:MazeWorld", 300),
    "CausalChains-v1": Entry("cig_envs.light.causal_chains:CausalChains", 200),
    "NoisyGridWorld-v0": Entry("cig_envs.light.noisy_grid:NoisyGridWorld", 300),
    "ComboPuzzle-v0": Entry("cig_envs.light.combo_puzzle:ComboPuzzle", 200),
    "OpenField-Sparse-v0": Entry("cig_envs.light.open_field:OpenField", 400),
}
IDS = tuple(_ENTRIES)


def find_id(name: str) -> str | None:
    """The registered id for `name` if it is one of ours. As in Gymnasium, the version is optional."""
    name = name.removeprefix("cig_envs:")
    return next((env_id for env_id in IDS if name in (env_id, env_id.rpartition("-v")[0])), None)


def make_core(name: str, num_envs: int = 1, device: torch.device | str = "cpu", **kwargs: Any) -> Core:
    """Make `num_envs` worlds that take and give tensors. Keywords are the environment's settings."""
    env_id = find_id(name)
    if env_id is None:
        raise ValueError(f"no environment is called {name!r}; choose from {', '.join(IDS)}")
    core_class: Any = load_env_creator(_ENTRIES[env_id].core)
    settings = [key for key in inspect.signature(core_class).parameters if key not in ("num_envs", "device")]
    known_settings(env_id, kwargs, settings)
    return core_class(num_envs, device, **kwargs)


def register_all() -> None:
    for env_id, entry in _ENTRIES.items():
        gym.register(
            env_id,
            entry_point="cig_envs.shells:SingleEnv",
            vector_entry_point="cig_envs.shells:VectorEnv",
            max_episode_steps=entry.max_episode_steps,
            kwargs={"core": env_id},
        )
