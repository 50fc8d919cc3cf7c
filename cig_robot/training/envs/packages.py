"""Importing the packages that register environments, and mending what is wrong with them."""

import importlib
import importlib.util
import io
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np

# How the ids of each package begin.
_ID_PREFIXES = {
    "gymnasium_robotics": ("Fetch", "Hand", "Adroit", "FrankaKitchen", "PointMaze", "AntMaze"),
    "minigrid": ("MiniGrid-", "BabyAI-"),
}


def import_package_for(name: str) -> None:
    """Import the well-known package that registers the id `name`, if there is one."""
    for package, prefixes in _ID_PREFIXES.items():
        if name.startswith(prefixes):
            if importlib.util.find_spec(package) is None:
                raise ValueError(f"{name} needs a missing package: pip install {package.replace('_', '-')}")
            import_module(package)


def import_installed_packages() -> None:
    for package in _ID_PREFIXES:
        if importlib.util.find_spec(package) is not None:
            import_module(package)


def import_module(module: str) -> None:
    """Import from the installed packages or, as `python -m` would, from the working folder."""
    if module in _ID_PREFIXES:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # They print banners.
            importlib.import_module(module)
        return
    if importlib.util.find_spec(module.partition(".")[0]) is None:
        sys.path.append(str(Path.cwd()))
    try:
        importlib.import_module(module)
    except ImportError as error:
        raise ValueError(
            f"cannot import {module!r}: {error}.\nInstall what is missing, or run from its folder."
        ) from error


def mend_imported_packages() -> bool:
    """Apply the fixes for whatever has been imported, and say whether gymnasium-robotics needed its own."""
    if (mujoco := sys.modules.get("mujoco")) is None:
        return False
    # Every world would repeat its model's warnings. Those that matter are counted as faults.
    log = mujoco.MjLogConfig.get()
    log.logto_file = log.logto_console = False
    log.set()

    # This module compares NumPy integers with members of mjtJoint, which are never equal to them.
    utilities: Any = sys.modules.get("gymnasium_robotics.utils.mujoco_utils")
    if utilities is None or utilities.mujoco is not mujoco:
        return False
    members = {name: int(member) for name, member in mujoco.mjtJoint.__members__.items()}
    utilities.mujoco = SimpleNamespace(**{**vars(mujoco), "mjtJoint": SimpleNamespace(**members)})
    return True


def physics_warnings(env: gym.Env[Any, Any]) -> np.ndarray | None:
    """MuJoCo's live warning counters: the only sign that it has reset a diverged world."""
    mujoco, data = sys.modules.get("mujoco"), getattr(env.unwrapped, "data", None)
    return data.warning.number if mujoco is not None and isinstance(data, mujoco.MjData) else None


def render_without_a_screen() -> None:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        os.environ.setdefault("MUJOCO_GL", "egl")
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
