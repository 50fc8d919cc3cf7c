"""Any Gymnasium environment, behind the contract that the trainer calls."""

from cig_robot.training.envs.make import make_env

__all__ = ["make_env"]
