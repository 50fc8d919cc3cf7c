"""State kept for each world, where the number of worlds is known only from the data."""

from typing import Any

import torch
from torch import Tensor, nn


class PerWorld(nn.Module):
    """One copy of `initial` for each world. Another number of worlds starts afresh."""

    initial: Tensor
    value: Tensor

    def __init__(self, initial: Tensor) -> None:
        super().__init__()
        self.register_buffer("initial", initial, persistent=False)
        self.register_buffer("value", initial.new_empty(0, *initial.shape))

    def read(self, worlds: int) -> Tensor:
        """A `[worlds, ...]` copy that the caller may change."""
        value = self.value if len(self.value) == worlds else self.initial.expand(worlds, *self.initial.shape)
        return value.clone()

    def write(self, value: Tensor) -> None:
        self._hold(len(value))
        self.value.copy_(value)

    def clear(self) -> None:
        self.value.copy_(self.initial)

    @torch.inference_mode(False)
    def _hold(self, worlds: int) -> None:
        if len(self.value) != worlds:
            self.value = self.initial.new_empty(worlds, *self.initial.shape)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        self._hold(len(state_dict.get(prefix + "value", self.value)))
        super()._load_from_state_dict(state_dict, prefix, *args)


def forget_episodes(module: nn.Module) -> None:
    """Clear what any part of `module` keeps for each world, since the worlds have started again."""
    for part in module.modules():
        if isinstance(part, PerWorld):
            part.clear()
