"""RoboManip-v2: two small arms at a table with cubes."""

from cig_envs.robomanip.env import RoboManip

__all__ = ["RoboManip"]
