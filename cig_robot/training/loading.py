"""Load what a module has learnt, without what belongs to one process."""

from collections.abc import Mapping
from typing import Any

from torch import nn


def load_learning(module: nn.Module, saved: Mapping[str, Any], fresh: tuple[type[nn.Module], ...]) -> None:
    """Load `saved`, except into the parts of the kinds that stay `fresh`. Parts now off are left out."""
    present = module.state_dict()
    state = {name: value for name, value in saved.items() if name in present}
    for name, part in module.named_modules():
        if isinstance(part, fresh):
            state |= part.state_dict(prefix=f"{name}.")
    module.load_state_dict(state)
