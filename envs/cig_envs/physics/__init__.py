"""Many worlds of any MuJoCo model, as tensors, on either of two engines."""

from cig_envs.physics.base import Physics
from cig_envs.physics.engines import check_engine, make_physics
from cig_envs.physics.native import MujocoPhysics

__all__ = ["MujocoPhysics", "Physics", "check_engine", "make_physics"]
