"""Many worlds of any MuJoCo model, as tensors."""

from cig_envs.physics.base import Physics
from cig_envs.physics.native import MujocoPhysics

__all__ = ["MujocoPhysics", "Physics"]
