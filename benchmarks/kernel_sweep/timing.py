"""Times several functions against each other."""

import math
import statistics
import time
from collections.abc import Callable

import torch

ROUNDS = 7
TURN_SECONDS = 0.02
BUDGET_SECONDS = 0.7  # A slow function sits out the rounds after it has used this.

Call = Callable[[], object]
Clock = Callable[[], float]


def after_the_card() -> float:
    torch.cuda.synchronize()
    return time.perf_counter()


def as_graph(call: Call, repeats: int) -> Call:
    """So many calls in one replay, which leaves only the card's own time."""
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(repeats):
            call()
    return graph.replay


def microseconds(contenders: dict[str, Call], clock: Clock) -> dict[str, float]:
    """Medians over rounds in which the contenders take turns, so that they share any disturbance."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    spent = dict.fromkeys(contenders, 0.0)
    for _ in range(ROUNDS):
        for name, call in contenders.items():
            if spent[name] > BUDGET_SECONDS:
                continue
            calls = math.ceil(TURN_SECONDS / samples[name][-1]) if samples[name] else 1
            start = clock()
            for _ in range(calls):
                call()
            seconds = clock() - start
            spent[name] += seconds
            samples[name].append(seconds / calls)
    return {name: round(1e6 * statistics.median_low(times), 1) for name, times in samples.items()}
