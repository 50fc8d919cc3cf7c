"""Means over seeds, with 95% bootstrap intervals."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import bootstrap

BySeed = Mapping[int, float]
Curve = tuple[Sequence[int], Sequence[float]]

_RESAMPLES = 9999


class Estimate(NamedTuple):
    """With one seed, both ends are the mean."""

    mean: float
    low: float
    high: float
    seeds: int


class MeanCurve(NamedTuple):
    steps: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def steps_to_reach(self, target: float) -> float | None:
        """Between points the curve is straight, and it starts from 0 at step 0."""
        steps, values = np.append(0, self.steps), np.append(0, self.mean)
        reached = np.flatnonzero((values >= target) | np.isclose(values, target, rtol=1e-9, atol=0))
        if not reached.size:
            return None
        around = slice(max(reached[0] - 1, 0), reached[0] + 1)
        return float(np.interp(target, values[around], steps[around]))


def estimate(values: BySeed) -> Estimate | None:
    if not values:
        return None
    mean, low, high = map(float, _interval(np.array([values[seed] for seed in sorted(values)], dtype=float)))
    return Estimate(mean, low, high, len(values))


def paired_differences(values: BySeed, others: BySeed) -> dict[int, float]:
    return {seed: value - others[seed] for seed, value in values.items() if seed in others}


def mean_over(groups: Sequence[BySeed]) -> dict[int, float]:
    """For each seed that every group has. Any other would tilt the mean towards the groups that it is in."""
    seeds = set.intersection(*map(set, groups)) if groups else ()
    return {seed: float(np.mean([group[seed] for group in groups])) for seed in seeds}


def mean_curve(curves: Sequence[Curve]) -> MeanCurve | None:
    """From the step at which every seed has a value."""
    curves = [curve for curve in curves if curve[0]]
    if not curves:
        return None
    steps = np.array(max((steps for steps, _ in curves), key=lambda steps: steps[-1]))
    steps = steps[steps >= max(steps[0] for steps, _ in curves)]
    return MeanCurve(steps, *_interval(np.array([np.interp(steps, *curve) for curve in curves])))


def _interval(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean along the first axis, and its interval's ends."""
    mean = values.mean(0)
    if len(values) == 1:
        return mean, mean, mean
    # SciPy's default, BCa, has no answer for identical values, and is erratic with a handful.
    result = bootstrap(
        (values,), np.mean, n_resamples=_RESAMPLES, method="percentile", rng=np.random.default_rng(0)
    )
    return mean, result.confidence_interval.low, result.confidence_interval.high
