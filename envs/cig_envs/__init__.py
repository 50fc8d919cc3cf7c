"""Six generated environments, and any MuJoCo scene. Importing this registers the six with Gymnasium."""

import importlib
from typing import TYPE_CHECKING, Any

from cig_envs.registry import IDS, find_id, make_core, register_all

if TYPE_CHECKING:
    from cig_envs.mjcf import MjcfEnv, MjcfTask

__all__ = ["IDS", "MjcfEnv", "MjcfTask", "find_id", "make_core"]

register_all()


def __getattr__(name: str) -> Any:
    # These need MuJoCo and torch, which registering does not.
    if name in ("MjcfEnv", "MjcfTask"):
        return getattr(importlib.import_module("cig_envs.mjcf"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
