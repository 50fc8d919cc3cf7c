"""The sizes that follow from others, unless they are set."""

import math
from typing import Annotated

from cig_robot.settings.checked import Range

BatchRows = Annotated[int, Range(0, 2**20)]

# A step of one of our batched environments costs little more for many worlds than for few.
BATCHED_WORLDS = 128
OUTSIDE_WORLDS = 64
LEAST_BATCH_ROWS = 256


def batch_rows(chosen: int, rollout_rows: int) -> int:
    """Rows for one gradient step: an eighth of a small rollout, and a smaller share of a large one."""
    return chosen or max(LEAST_BATCH_ROWS, min(rollout_rows // 8, 8 * math.isqrt(rollout_rows)))
