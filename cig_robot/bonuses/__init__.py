"""Exploration bonuses behind one interface."""

from collections.abc import Sequence
from typing import Any

import torch

from cig_robot.bonuses.base import Bonus
from cig_robot.bonuses.cig import CIG
from cig_robot.bonuses.disagreement import Disagreement
from cig_robot.bonuses.e3b import E3B
from cig_robot.bonuses.icm import ICM
from cig_robot.bonuses.re3 import RE3
from cig_robot.bonuses.rnd import RND
from cig_robot.bonuses.vime import VIME
from cig_robot.settings import Settings
from cig_robot.spaces import SpaceLike

__all__ = ["BONUSES", "CIG", "E3B", "ICM", "RE3", "RND", "VIME", "Bonus", "Disagreement", "make_bonus"]

BONUSES: dict[str, type[Bonus[Any]]] = {
    "cig": CIG,
    "cig-paper": CIG,
    "icm": ICM,
    "rnd": RND,
    "vime": VIME,
    "re3": RE3,
    "disagreement": Disagreement,
    "e3b": E3B,
}


def make_bonus(
    settings: Settings,
    observation_space: SpaceLike,
    action_space: SpaceLike,
    device: torch.device,
    observation_names: Sequence[str] | None = None,
) -> Bonus[Any] | None:
    """The bonus that a run's settings choose, or None for a method that adds no reward."""
    if settings.bonus_settings is None:
        return None
    return BONUSES[settings.bonus](
        observation_space,
        action_space,
        device,
        scale=settings.scale,
        half_life=settings.half_life,
        settings=settings.bonus_settings,
        select=settings.select or None,
        observation_names=observation_names,
    )
