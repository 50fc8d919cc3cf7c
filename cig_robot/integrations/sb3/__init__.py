"""A bonus for Stable-Baselines3."""

from cig_robot.integrations.sb3.callback import BonusCallback

__all__ = ["BonusCallback"]
