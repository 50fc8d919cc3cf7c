"""The sizes that follow from others, unless they are set."""

import math
from typing import Annotated

from cig_robot.settings.checked import Range

BatchRows = Annotated[int, Range(0, 2**20)]

# A step of one of our batched environments costs little more for many worlds than for few.
BATCHED_WORLDS = 128
OUTSIDE_WORLDS = 64
LEAST_BATCH_ROWS = 256
# A card steps this many in little more time than one, but a run needs its updates to learn.
MOST_CARD_WORLDS, LEAST_UPDATES = 4096, 240


def card_worlds(steps: int, rollout_steps: int) -> int:
    """The largest power of two that leaves a run of `steps` enough updates."""
    affordable = max(steps // (rollout_steps * LEAST_UPDATES), BATCHED_WORLDS)
    return min(1 << affordable.bit_length() - 1, MOST_CARD_WORLDS)


def batch_rows(chosen: int, rollout_rows: int, device_type: str = "cpu") -> int:
    """Rows for one gradient step: an eighth of a small rollout, and a smaller share of a large one."""
    # A card's time goes by the number of steps, much more than by their size.
    least = max(LEAST_BATCH_ROWS, rollout_rows // 16 if device_type == "cuda" else 0)
    return chosen or max(least, min(rollout_rows // 8, 8 * math.isqrt(rollout_rows)))
