"""Choosing an engine. Warp is imported only once it is chosen."""

import importlib.util
import logging
from collections.abc import Sequence

import mujoco
import torch

from cig_envs.physics.base import Physics
from cig_envs.physics.native import MujocoPhysics

log = logging.getLogger(__name__)

ENGINES = ("auto", "mujoco", "warp")


def check_engine(engine: str) -> str:
    if engine not in ENGINES:
        raise ValueError(f"engine must be one of {', '.join(ENGINES)}, not {engine!r}")
    if engine == "warp" and not _has_warp():
        raise ValueError("engine=warp needs MuJoCo Warp: pip install 'cig-robot[warp]'")
    return engine


def make_physics(
    model: mujoco.MjModel,
    num_worlds: int,
    substeps: int = 1,
    *,
    engine: str = "auto",
    device: torch.device | str = "cpu",
    outputs: Sequence[str] = (),
    scaled: Sequence[str] = (),
) -> Physics:
    """`auto` is Warp if it is installed, `device` is a GPU and it can simulate the model.

    `outputs` are the derived fields of MjData to keep current, and `scaled` the model's fields to vary.
    """
    on_gpu = torch.device(device).type == "cuda"
    if check_engine(engine) == "warp" or (engine == "auto" and on_gpu and _has_warp()):
        from cig_envs.physics.warp import WarpPhysics

        try:
            return WarpPhysics(model, num_worlds, substeps, outputs, scaled, device)
        except NotImplementedError as error:
            reason = f"MuJoCo Warp cannot simulate this model ({str(error).rstrip('.')})"
            if engine == "warp":
                raise ValueError(f"{reason}; use engine=mujoco") from error
            log.warning("%s, so its physics runs on the CPU.", reason)
    return MujocoPhysics(model, num_worlds, substeps, outputs)


def _has_warp() -> bool:
    return importlib.util.find_spec("mujoco_warp") is not None
