"""Foresee that an outside environment's worlds will not fit in memory."""

import psutil

from cig_robot.errors import InputError

# Less growth than this may be the allocator's doing, and says little about a world's size.
_TELLING_BYTES = 2**28


class MemoryWatch:
    """Extrapolates from the worlds that this process has made so far to all `num_envs`."""

    def __init__(self, num_envs: int) -> None:
        self._num_envs = num_envs
        self._made = self._baseline = 0

    def note_world(self) -> None:
        used = psutil.Process().memory_info().rss
        self._made += 1
        # The first world loads libraries, and the second may be a worker's first.
        if self._made <= 2:
            self._baseline = used
        elif (growth := used - self._baseline) > _TELLING_BYTES:
            needed, present = growth / (self._made - 2) * self._num_envs, psutil.virtual_memory().total
            if needed > present:
                raise InputError(
                    f"{self._num_envs:,} worlds need about {needed / 2**30:,.0f} GiB of memory, "
                    f"and there are {present / 2**30:,.0f}. Lower --num-envs."
                )
