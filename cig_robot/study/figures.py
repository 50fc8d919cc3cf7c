"""What a run's figures mean: their units, and how their curves are thinned."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

_NATS = ("expression", "information_gain")
# Any other figure is a share: coverage, the success rate, or the time that a flag was set.
_AMOUNTS = (
    *("steps", "seconds", "steps_per_second", "faults", "cells"),
    *("episodes", "episode_return", "episode_length"),
    *_NATS,
)
_FIRST = ("coverage", "episode_return", "success_rate", "noise_time")

Metrics = Sequence[Mapping[str, float]]


class Curves(NamedTuple):
    """Figures at each of `steps`. One is None where it did not exist, such as before an episode ended."""

    steps: list[int]
    values: dict[str, list[float | None]]

    def points(self, name: str) -> tuple[list[int], list[float]]:
        pairs = zip(self.steps, self.values.get(name, ()), strict=False)
        known = {steps: value for steps, value in pairs if value is not None}
        return list(known), list(known.values())


def is_share(name: str) -> bool:
    return name not in _AMOUNTS and "/" not in name


def display_scale(name: str) -> int:
    return 100 if is_share(name) else 1


def title(name: str) -> str:
    unit = " (%)" if is_share(name) else " (nats)" if name in _NATS else ""
    return name.rpartition("/")[2].replace("_", " ").capitalize() + unit


def outcomes(metrics: Metrics) -> list[str]:
    """The logged figures that say what the agent did, as opposed to how its networks are learning."""
    logged = set[str]().union(*metrics)
    flags = sorted(name for name in logged if is_share(name) and name not in _FIRST)
    return [name for name in _FIRST if name in logged] + flags


def thin(metrics: Metrics, names: Sequence[str], points: int) -> Curves:
    """Cut a run into at most `points` stretches, and take each one's mean."""
    count = min(points, len(metrics))
    stretches = [metrics[len(metrics) * i // count : len(metrics) * (i + 1) // count] for i in range(count)]

    def summarise(name: str, stretch: Metrics) -> float | None:
        values = [row[name] for row in stretch if name in row]
        if not values:
            return None
        # Coverage is a running total, so a mean would lag behind it.
        return values[-1] if name == "coverage" else fmean(values)

    return Curves(
        [int(stretch[-1]["steps"]) for stretch in stretches],
        {name: [summarise(name, stretch) for stretch in stretches] for name in names},
    )
