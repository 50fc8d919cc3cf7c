"""From a user's file to a compiled model, and what is looked up in it."""

import difflib
import math
import zlib
from collections.abc import Callable
from pathlib import Path

import mujoco
import numpy as np

from cig_envs.physics.base import disable_log_file

USUAL_CONTROL_PERIOD = 0.04
MAX_SUBSTEPS = 10_000

_COUNTS = {"actuator": "nactuator", "body": "nbody", "camera": "ncam", "joint": "njnt", "key": "nkey"}
# What a saved state's meaning rests on. Colours, lights and cameras may change.
_PHYSICAL_FIELDS = (
    "qpos0 key_qpos body_pos body_quat body_mass body_inertia jnt_type jnt_axis jnt_range jnt_stiffness "
    "dof_damping dof_armature dof_frictionloss geom_type geom_pos geom_size geom_friction sensor_type "
    "actuator_gear actuator_gainprm actuator_biasprm actuator_ctrlrange actuator_forcerange"
)


def load_model(path: Path, edit: Callable[[mujoco.MjSpec], None]) -> mujoco.MjModel:
    if not path.is_file():
        raise ValueError(f"there is no MJCF file at {path}")
    if path.suffix.lower() not in (".xml", ".urdf", ".mjz"):
        raise ValueError(f"MuJoCo tells a file's format by its ending: rename {path} to end in .xml")
    disable_log_file()
    try:
        spec = mujoco.MjSpec.from_file(str(path))
        edit(spec)
        model = spec.compile()
    except ValueError as error:
        reason = "; ".join(line.strip(" :") for line in str(error).splitlines() if line.strip())
        raise ValueError(f"MuJoCo cannot load {path}.\n{reason}") from error
    if model.nu == 0:
        raise ValueError(
            f"{path} has no actuators, so a policy has nothing to move (mocap bodies are not actions).\n"
            "Add them under <actuator>, or in a task's edit()."
        )
    # Sleep only saves time, and a sleeping body's state cannot be restored.
    model.opt.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_SLEEP)
    return model


def fit_control_rate(model: mujoco.MjModel, rate: float | None) -> int:
    """The time steps in one action. To meet a given `rate` exactly, the model's time step may shrink."""
    timestep = model.opt.timestep
    if rate is None:
        return max(1, round(USUAL_CONTROL_PERIOD / timestep))
    exact = 1 / (rate * timestep)
    if exact > MAX_SUBSTEPS:
        raise ValueError(f"control_rate={rate} takes over {MAX_SUBSTEPS:,} time steps an action; it is in Hz")
    if math.isclose(exact, round(exact)):
        return round(exact)
    model.opt.timestep = 1 / (rate * math.ceil(exact))
    return math.ceil(exact)


def names(model: mujoco.MjModel, kind: str) -> list[str]:
    """The name of each element of a kind, such as `joint`. One that has none is `joint3` or the like."""
    count = getattr(model, _COUNTS.get(kind, f"n{kind}"))
    return [getattr(model, kind)(index).name or f"{kind}{index}" for index in range(count)]


def find(model: mujoco.MjModel, kind: str, name: str) -> int:
    known = names(model, kind)
    if name not in known:
        near = difflib.get_close_matches(str(name), known, n=1)
        remedy = f"did you mean {near[0]!r}?" if near else f"it has {', '.join(known) or 'none'}"
        raise ValueError(f"the scene has no {kind} {name!r}; {remedy}")
    return known.index(name)


def start_data(model: mujoco.MjModel, keyframe: str | bool) -> mujoco.MjData:
    """At a named keyframe. True means `home` or else the first, if there is any, and False none."""
    data, keys = mujoco.MjData(model), names(model, "key")
    if keyframe is True and keys:
        keyframe = "home" if "home" in keys else keys[0]
    if not isinstance(keyframe, bool):
        mujoco.mj_resetDataKeyframe(model, data, find(model, "key", keyframe))
    return data


def fingerprint(model: mujoco.MjModel) -> int:
    """Differs between models that move differently, and not with a compiler's last bits."""
    fields = [getattr(model, name) for name in _PHYSICAL_FIELDS.split()]
    values = np.concatenate([np.ravel(field) for field in (*fields, model.opt.gravity, model.opt.timestep)])
    # Adding zero turns -0.0 into 0.0.
    return zlib.crc32((values.round(9).astype(np.float32) + 0).tobytes())
