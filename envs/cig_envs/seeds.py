"""Seeding and restoring the environments' random streams."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


def any_seed() -> int:
    """For a first reset that was given none."""
    return int(np.random.default_rng().integers(2**31))


def seed_stream(generator: torch.Generator, entropy: Sequence[int]) -> None:
    generator.manual_seed(int(np.random.default_rng(entropy).integers(2**63)))


def restore_stream(generator: torch.Generator, state: Tensor) -> None:
    """Each kind of device has its own format. On another kind, the state seeds a new stream."""
    if state.shape == generator.get_state().shape:
        generator.set_state(state.cpu())
    else:
        seed_stream(generator, state.tolist())
