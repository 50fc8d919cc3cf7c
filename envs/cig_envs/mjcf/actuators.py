"""What each control of a model means: its name, its range, and whether it is a position to hold."""

import math
from typing import NamedTuple

import mujoco
import numpy as np

from cig_envs.mjcf.model import names

_FILTERS = (int(mujoco.mjtDyn.mjDYN_FILTER), int(mujoco.mjtDyn.mjDYN_FILTEREXACT))
_JOINTS = (int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT))


class Spring(NamedTuple):
    """A servo exerts no force when its setpoint is `offset + slope * actuator_length[output]`."""

    output: int
    offset: float
    slope: float


class Control(NamedTuple):
    name: str
    low: float
    high: float
    # For a position target.
    spring: Spring | None


def controls(model: mujoco.MjModel) -> list[Control]:
    found = []
    for actuator, name in enumerate(names(model, "actuator")):
        count = model.actuator_ctrlnum[actuator]
        for index in range(count):
            role = mujoco.mj_actuatorInputName(model, actuator, index)
            spring = _target_spring(model, actuator, role)
            low, high = model.actuator_ctrlrange[model.actuator_ctrladr[actuator] + index]
            if low >= high:  # MuJoCo reports a missing ctrlrange as [0, 0].
                low, high = sorted(_implied_range(model, actuator, spring))
            found.append(Control(name if count == 1 else f"{name}.{role or index}", low, high, spring))
    return found


def held_activations(model: mujoco.MjModel) -> dict[int, Spring]:
    """The activations that are a servo's setpoint, as in filtered and integrated-velocity servos."""
    held = (*_FILTERS, int(mujoco.mjtDyn.mjDYN_INTEGRATOR))
    return {
        int(model.actuator_actadr[actuator] + model.actuator_actnum[actuator] - 1): spring
        for actuator in range(model.nactuator)
        if model.actuator_dyntype[actuator] in held and (spring := _spring(model, actuator))
    }


def _has_fixed_gain(model: mujoco.MjModel, actuator: int) -> bool:
    fixed = model.actuator_gaintype[actuator] == int(mujoco.mjtGain.mjGAIN_FIXED)
    return bool(fixed and model.actuator_gainprm[actuator, 0])


def _spring(model: mujoco.MjModel, actuator: int) -> Spring | None:
    gain, (constant, stiffness) = model.actuator_gainprm[actuator, 0], model.actuator_biasprm[actuator, :2]
    affine = model.actuator_biastype[actuator] == int(mujoco.mjtBias.mjBIAS_AFFINE)
    if _has_fixed_gain(model, actuator) and affine and stiffness < 0:
        return Spring(int(model.actuator_outadr[actuator]), -constant / gain, -stiffness / gain)
    return None


def _target_spring(model: mujoco.MjModel, actuator: int, role: str | None) -> Spring | None:
    if not _has_fixed_gain(model, actuator):
        return Spring(int(model.actuator_outadr[actuator]), 0, 1) if role == "pos" else None
    direct = model.actuator_dyntype[actuator] in (int(mujoco.mjtDyn.mjDYN_NONE), *_FILTERS)
    return _spring(model, actuator) if direct else None


def _implied_range(model: mujoco.MjModel, actuator: int, spring: Spring | None) -> np.ndarray:
    """A servo spans its joint, and a motor its force limits. Otherwise ±1, in the actuator's own units."""
    gear, target = model.actuator_gear[model.actuator_outadr[actuator], 0], model.actuator_trnid[actuator, 0]
    if spring is not None:
        return spring.offset + spring.slope * _lengths(model, actuator, gear or 1)
    if model.actuator_gaintype[actuator] == int(mujoco.mjtGain.mjGAIN_MUSCLE):
        return np.array([0.0, 1.0])
    if model.actuator_dyntype[actuator] in _FILTERS and model.actuator_actlimited[actuator]:
        return model.actuator_actrange[actuator]
    unbiased = model.actuator_biastype[actuator] == int(mujoco.mjtBias.mjBIAS_NONE)
    integrates = model.actuator_dyntype[actuator] == int(mujoco.mjtDyn.mjDYN_INTEGRATOR)
    if _has_fixed_gain(model, actuator) and unbiased and not integrates:
        gain = model.actuator_gainprm[actuator, 0]
        if model.actuator_forcelimited[actuator]:
            return model.actuator_forcerange[actuator] / gain
        if model.actuator_trntype[actuator] in _JOINTS and model.jnt_actfrclimited[target] and gear:
            return model.jnt_actfrcrange[target] / (gain * gear)
    return np.array([-1.0, 1.0])


def _lengths(model: mujoco.MjModel, actuator: int, gear: float) -> np.ndarray:
    """The least and greatest length that a servo may ask for."""
    kind, target = model.actuator_trntype[actuator], model.actuator_trnid[actuator, 0]
    reach = model.stat.extent / 2
    if kind == int(mujoco.mjtTrn.mjTRN_TENDON) and model.tendon_limited[target]:
        return gear * model.tendon_range[target]
    if kind in _JOINTS:
        joint, limited = model.jnt_type[target], model.jnt_limited[target]
        if limited and joint != int(mujoco.mjtJoint.mjJNT_BALL):
            return gear * model.jnt_range[target]
        if joint != int(mujoco.mjtJoint.mjJNT_SLIDE):
            reach = model.jnt_range[target, 1] if limited else math.pi
    return model.actuator_length0[model.actuator_outadr[actuator]] + gear * np.array([-reach, reach])
