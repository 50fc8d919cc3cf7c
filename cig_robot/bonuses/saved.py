"""The bonus that a run trained."""

from typing import Any, TypeVar

import torch

from cig_robot.bonuses import BONUSES, Bonus, make_bonus
from cig_robot.errors import InputError
from cig_robot.models.per_world import forget_episodes
from cig_robot.saved.run import PathLike, SavedRun

BonusT = TypeVar("BonusT", bound=Bonus[Any])


def load_bonus(kind: type[BonusT], run: PathLike, device: torch.device | str = "cpu") -> BonusT:
    """As of the run's last checkpoint, but with no episode under way."""
    saved = SavedRun(run)
    settings = saved.settings
    if settings.bonus not in BONUSES:
        raise InputError(f"{saved.path} has no bonus: it was trained with --bonus {settings.bonus}.")
    state, interface = saved.read_checkpoint()["bonus"], saved.interface
    spaces = interface.observation_space, interface.action_space
    bonus = make_bonus(settings, *spaces, torch.device(device), interface.observation_names)
    if not isinstance(bonus, kind):
        raise InputError(f"{saved.path} trained {settings.bonus}. Use {type(bonus).__name__}.load.")
    with saved.fitting():
        bonus.load_state_dict(state)
    forget_episodes(bonus)
    return bonus
