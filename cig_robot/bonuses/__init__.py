"""Exploration bonuses behind one interface."""

from cig_robot.bonuses.base import Bonus

__all__ = ["Bonus"]
