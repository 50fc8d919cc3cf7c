"""PPO with one value head for the task and one for a bonus, whichever bonus that is."""

from cig_robot.ppo.learner import PPO
from cig_robot.ppo.rollout import Rollout

__all__ = ["PPO", "Rollout"]
