"""How much is timed, and how."""

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from cig_robot.settings.batches import BATCHED_WORLDS, OUTSIDE_WORLDS

Row = dict[str, Any]


class Size(NamedTuple):
    rounds: int
    worlds: int
    robomanip_worlds: int
    bonus_steps: int
    robomanip_rollouts: int
    fetch_rollouts: int


FULL = Size(
    rounds=3,
    worlds=OUTSIDE_WORLDS,
    robomanip_worlds=BATCHED_WORLDS,
    bonus_steps=128,
    robomanip_rollouts=6,
    fetch_rollouts=2,
)
TINY = Size(rounds=1, worlds=8, robomanip_worlds=8, bonus_steps=128, robomanip_rollouts=1, fetch_rollouts=1)


def seconds(function: Callable[[], Any]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def medians(size: Size, one_round: Callable[[], dict[str, float]]) -> dict[str, float]:
    """Rivals take turns within a round, so that a change in the machine's load meets them all."""
    rounds = [one_round() for _ in range(size.rounds)]
    return {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}
