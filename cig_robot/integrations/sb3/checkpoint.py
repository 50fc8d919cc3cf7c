"""The bonus inside Stable-Baselines3's own checkpoint, which holds every attribute of the model."""

import io
from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm

from cig_robot.bonuses import Bonus
from cig_robot.errors import InputError

ATTRIBUTE = "bonus_state"


class _SavedAsBytes:
    """Pickles as the bonus's state at that moment, in plain bytes, so the model loads without us."""

    __slots__ = ("_bonus",)

    def __init__(self, bonus: Bonus[Any]) -> None:
        self._bonus = bonus

    def __reduce__(self) -> tuple[Any, ...]:
        stream = io.BytesIO()
        torch.save(self._bonus.state_dict(), stream)
        return bytes, (stream.getvalue(),)


def share_checkpoint(model: BaseAlgorithm, bonus: Bonus[Any]) -> None:
    """Restore the bonus that a loaded model holds, and make `model.save` include it from now on."""
    saved = getattr(model, ATTRIBUTE, None)
    if isinstance(saved, bytes):
        try:
            bonus.load_state_dict(torch.load(io.BytesIO(saved), map_location="cpu", weights_only=True))
        except RuntimeError as error:
            raise InputError(
                f"This {type(bonus).__name__} differs in kind or size from the bonus saved with the model. "
                f"Make it as before, or start a new one after `del model.{ATTRIBUTE}`."
            ) from error
    setattr(model, ATTRIBUTE, _SavedAsBytes(bonus))
