"""What pictures show and the physics does without: furniture, lights, the goal and the television."""

import itertools

import numpy as np

from cig_envs.robomanip import arms
from cig_envs.robomanip.grid import TABLE
from cig_envs.robomanip.layout import TELEVISION_RADIUS, Layout

CAMERA = "front"


def scenery(layout: Layout, television: bool) -> str:
    x, y = TABLE
    wood, glass = 'rgba="0.78 0.66 0.5 1"', 'rgba="0.7 0.85 0.95 0.25"'
    geoms = [
        'type="plane" size="4 4 1" pos="0 0 -0.5" material="floor"',
        f'type="box" size="{x + 0.02} {y + 0.02} 0.015" pos="0 0 -0.015" {wood}',
        _goal(layout),
    ]
    for a, b in itertools.product((-1, 1), repeat=2):
        geoms.append(f'type="box" size="0.02 0.02 0.24" pos="{a * (x - 0.02)} {b * (y - 0.02)} -0.26" {wood}')
    for side, base in zip((-1, 1), arms.BASE_X, strict=True):
        geoms.append(f'type="box" size="0.002 {y} 0.025" pos="{side * (x + 0.002)} 0 0.025" {glass}')
        geoms.append(f'type="box" size="{x} 0.002 0.025" pos="0 {side * (y + 0.002)} 0.025" {glass}')
        geoms.append(f'type="cylinder" size="0.036 0.003" pos="{base} 0 0.003"')
    if television:
        zone = f'size="{TELEVISION_RADIUS}" pos="{_text(layout.television)}"'
        geoms.append(f'type="sphere" {zone} rgba="0.9 0.3 0.9 0.2"')
    return f"""
    <statistic extent="1" center="0 0 0"/>
    <visual>
      <global offwidth="640" offheight="480"/>
      <quality shadowsize="1024" offsamples="4" numslices="20" numstacks="10"/>
      <headlight ambient="0.4 0.4 0.4" diffuse="0.25 0.25 0.25" specular="0 0 0"/>
    </visual>
    <asset>
      <texture name="tiles" type="2d" builtin="checker" width="64" height="64"
               rgb1="0.8 0.85 0.9" rgb2="0.72 0.77 0.83"/>
      <material name="floor" texture="tiles" texrepeat="12 12"/>
    </asset>
    <worldbody>
      <light pos="0.3 -0.4 1.6" dir="-0.3 0.4 -1.6" diffuse="0.5 0.5 0.5" specular="0.1 0.1 0.1"/>
      <camera name="{CAMERA}" pos="0 -0.92 0.68" xyaxes="1 0 0 0 0.65 0.92" fovy="38"/>
      {"".join(f"<geom {geom}/>" for geom in geoms)}
    </worldbody>"""


def _goal(layout: Layout) -> str:
    green = 'rgba="0.1 0.8 0.3 0.45"'
    if layout.task in ("push", "stack"):
        return f'type="cylinder" size="{layout.goal_radius} 0.001" pos="{_text(layout.goal[:2])} 0" {green}'
    return f'type="sphere" size="{layout.goal_radius}" pos="{_text(layout.goal)}" {green}'


def _text(values: np.ndarray) -> str:
    return " ".join(map(str, values))
