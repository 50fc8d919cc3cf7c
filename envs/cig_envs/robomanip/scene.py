"""A layout as a MuJoCo model, made of primitives."""

import itertools

import mujoco
import numpy as np
from torch import Tensor

from cig_envs.robomanip import arms
from cig_envs.robomanip.grid import TABLE
from cig_envs.robomanip.layout import MAX_CUBES, Cube, Layout

TIME_STEP = 0.01
SUBSTEPS = 4
ARM_NAMES = ("left", "right")
FINGER_RADIUS = 0.006

_ARM_COLOURS = ("0.95 0.55 0.12 1", "0.2 0.5 0.85 1")
_CUBE_COLOURS = ("0.88 0.13 0.13 1", "0.95 0.82 0.2 1", "0.55 0.35 0.75 1")
_SPARE = Cube(half_size=0.015, mass=0.03, friction=0.0, place=np.zeros(2))


def build_model(layout: Layout, scenery: str = "") -> mujoco.MjModel:
    """Joints come in the order left arm, right arm, cubes. `scenery` is more MJCF, for pictures."""
    x, y = TABLE
    return mujoco.MjModel.from_xml_string(f"""
    <mujoco model="RoboManip">
      <compiler angle="radian"/>
      <option timestep="{TIME_STEP}" iterations="30" ls_iterations="20" tolerance="1e-6"/>
      <size memory="1M"/>
      <default>
        <geom type="capsule" contype="0" conaffinity="0" rgba="0.22 0.23 0.26 1"/>
        <joint axis="0 1 0" damping="0.9" armature="0.028"/>
        <position kp="17" forcerange="-3 3" inheritrange="1"/>
        <pair solref="{2 * TIME_STEP} 1" solimp="0.95 0.99 0.001"/>
        <default class="plane"><geom type="plane" size="0 0 1" group="3"/></default>
      </default>
      <worldbody>
        <geom name="table" class="plane"/>
        <geom name="pane0" class="plane" pos="{x} 0 0" zaxis="-1 0 0"/>
        <geom name="pane1" class="plane" pos="{-x} 0 0" zaxis="1 0 0"/>
        <geom name="pane2" class="plane" pos="0 {y} 0" zaxis="0 -1 0"/>
        <geom name="pane3" class="plane" pos="0 {-y} 0" zaxis="0 1 0"/>
        {_arm(0)}{_arm(1)}
        {"".join(_cube(layout, index) for index in range(MAX_CUBES))}
      </worldbody>
      <contact>{"".join(_pairs(layout))}</contact>
      <actuator>{"".join(_servos(name) for name in ARM_NAMES)}</actuator>
      {scenery}
    </mujoco>""")


def cube_columns(values: Tensor, count: int) -> Tensor:
    """A `[worlds, count, 7 or 6]` view of the first cubes' part of `qpos` or `qvel`."""
    return values[:, arms.NUM_JOINTS :].unflatten(1, (MAX_CUBES, -1))[:, :count]


def _arm(index: int) -> str:
    name, colour = ARM_NAMES[index], _ARM_COLOURS[index]
    upper_arm, forearm, hand = arms.LINKS
    joint = {
        joint: f'name="{name}_{joint}" range="{low} {high}"'
        for joint, low, high in zip(arms.JOINTS, arms.LOWER, arms.UPPER, strict=True)
    }
    palm = hand - 0.045
    fixed, moving = -arms.FINGER_OFFSET - FINGER_RADIUS, -arms.FINGER_OFFSET + FINGER_RADIUS

    def finger(y: float) -> str:
        return f'fromto="0 {y} {palm} 0 {y} {hand + 0.003}" size="{FINGER_RADIUS}" mass="0.012"'

    # Gravity is compensated, as on a real arm: a target that follows the joint would let it sink.
    return f"""
    <body name="{name}_turret" pos="{arms.BASE_X[index]} 0 {arms.SHOULDER_HEIGHT}"
          euler="0 0 {arms.HEADING[index]}">
      <joint {joint["yaw"]} axis="0 0 1"/>
      <geom name="{name}_base" fromto="0 0 {-arms.SHOULDER_HEIGHT} 0 0 -0.01" size="{arms.BASE_RADIUS}"
            mass="0.2"/>
      <body name="{name}_upper_arm" gravcomp="1">
        <joint {joint["shoulder"]}/>
        <geom name="{name}_upper_arm" fromto="0 0 0 0 0 {upper_arm}" size="0.017" mass="0.12"
              rgba="{colour}"/>
        <body name="{name}_forearm" pos="0 0 {upper_arm}" gravcomp="1">
          <joint {joint["elbow"]}/>
          <geom name="{name}_forearm" fromto="0 0 0 0 0 {forearm}" size="0.014" mass="0.1" rgba="{colour}"/>
          <body name="{name}_hand" pos="0 0 {forearm}" gravcomp="1">
            <joint {joint["wrist"]}/>
            <joint {joint["roll"]} axis="0 0 1"/>
            <geom name="{name}_wrist" fromto="0 0 0 0 0 {palm}" size="0.012" mass="0.05" rgba="{colour}"/>
            <geom name="{name}_palm" fromto="0 {fixed} {palm} 0 {moving + arms.UPPER[5]} {palm}" size="0.01"
                  mass="0.03"/>
            <geom name="{name}_finger" {finger(fixed)}/>
            <body name="{name}_jaw" gravcomp="1">
              <joint {joint["jaw"]} type="slide" damping="20" armature="0.4"/>
              <geom name="{name}_jaw" {finger(moving)}/>
            </body>
          </body>
        </body>
      </body>
    </body>"""


def _servos(name: str) -> str:
    hinges = "".join(f'<position joint="{name}_{joint}"/>' for joint in arms.JOINTS[:5])
    return hinges + f'<position joint="{name}_jaw" kp="400" forcerange="-6 6"/>'


def _cube(layout: Layout, index: int) -> str:
    """A spare cube floats unseen under the table, weightless and in no collision pair."""
    spare = index >= len(layout.cubes)
    cube = _SPARE if spare else layout.cubes[index]
    half = cube.half_size
    return f"""
    <body name="cube{index}" pos="{cube.place[0]} {cube.place[1]} {-0.2 if spare else half}"
          gravcomp="{int(spare)}">
      <freejoint/>
      <geom name="cube{index}" type="box" size="{half} {half} {half}" mass="{cube.mass}"
            rgba="{_CUBE_COLOURS[index]}" group="{3 if spare else 0}"/>
    </body>"""


def _pairs(layout: Layout) -> list[str]:
    """Every pair that may collide. A list is quicker to test than MuJoCo's search over all geoms."""

    def parts(names: str, sides: tuple[str, ...] = ARM_NAMES) -> list[str]:
        return [f"{side}_{name}" for side in sides for name in names.split()]

    def pairs(firsts: list[str], seconds: list[str], friction: float = 0) -> list[str]:
        contact = f'friction="{friction} {friction}"' if friction else 'condim="1"'
        return [f'<pair geom1="{a}" geom2="{b}" {contact}/>' for a, b in itertools.product(firsts, seconds)]

    panes = [f"pane{index}" for index in range(4)]
    outer = "forearm palm finger jaw"
    found = pairs(["table"], parts(outer))
    found += pairs(parts(outer, ("left",)), parts(outer, ("right",)))
    for side in ARM_NAMES:
        found += pairs(parts("base", (side,)), parts("palm finger jaw", (side,)))
    for index, cube in enumerate(layout.cubes):
        name = [f"cube{index}"]
        found += pairs(["table", *(f"cube{other}" for other in range(index))], name, cube.friction)
        found += pairs(parts("finger jaw"), name, 1.2)
        found += pairs([*panes, *parts("base forearm palm")], name)
    return found
