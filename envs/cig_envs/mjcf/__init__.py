"""Any MuJoCo scene as an environment, with or without a task."""

from cig_envs.mjcf.env import MjcfEnv
from cig_envs.mjcf.scene import Scene, Start
from cig_envs.mjcf.task import MjcfTask

__all__ = ["MjcfEnv", "MjcfTask", "Scene", "Start"]
