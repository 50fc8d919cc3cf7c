"""What all ranks have done so far."""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from cig_robot.errors import TrainingError
from cig_robot.models import ranks

# A run stops when more than this share of a rollout is faulty, this many times in a row.
MAX_FAULT_SHARE, MAX_FAULTY_ROLLOUTS = 0.25, 3


class Tally:
    def __init__(self) -> None:
        self.steps = self.faults = self.episodes_ended = self._faulty_rollouts = 0
        # For each of the environment's flags, the steps so far in which it was set.
        self.flag_steps: dict[str, float] = {}
        self.figures: dict[str, float] = {}

    def add(self, counts: dict[str, Tensor], means: dict[str, Tensor], rows: int) -> dict[str, float]:
        """Take a rollout of `rows` in one read from the device, and return its figures over all ranks.

        `counts` has the steps, the faults, the episodes, and then the environment's flags.
        """
        tensors = counts | means
        values = torch.stack([value.double() for value in tensors.values()]).tolist()
        read = {name: value for name, value in zip(tensors, values, strict=True) if math.isfinite(value)}
        counts_by_rank, means_by_rank = zip(
            *ranks.gather(({name: read.pop(name) for name in counts if name in read}, read)), strict=True
        )
        totals, figures = _merged(counts_by_rank, sum), _merged(means_by_rank, statistics.fmean)
        steps, faults = int(totals.pop("steps")), totals.pop("faults")
        self._count_faults(int(faults), rows * ranks.count())
        self.steps += steps
        self.episodes_ended += int(totals.pop("episodes"))
        for name, count in totals.items():
            self.flag_steps[name] = self.flag_steps.get(name, 0) + count
            figures[name] = count / max(steps, 1)
        self.figures = {"faults": faults, **figures}
        return self.figures

    def _count_faults(self, faults: int, rows: int) -> None:
        self.faults += faults
        share = faults / rows
        self._faulty_rollouts = self._faulty_rollouts + 1 if share > MAX_FAULT_SHARE else 0
        if self._faulty_rollouts >= MAX_FAULTY_ROLLOUTS:
            raise TrainingError(
                f"{share:.0%} of the latest steps diverged, or gave a NaN or infinite observation or "
                f"reward, and this has gone on for {MAX_FAULTY_ROLLOUTS} rollouts. Fix the environment."
            )

    def state_dict(self) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "faults": self.faults,
            "episodes_ended": self.episodes_ended,
            "flag_steps": dict(self.flag_steps),
            "figures": dict(self.figures),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self.faults, self.episodes_ended = (
            state["steps"],
            state["faults"],
            state["episodes_ended"],
        )
        self.flag_steps, self.figures = dict(state["flag_steps"]), dict(state["figures"])


def _merged(by_rank: Sequence[dict[str, float]], merge: Callable[[list[float]], float]) -> dict[str, float]:
    """Each figure, over the ranks that have it."""
    names = dict.fromkeys(name for figures in by_rank for name in figures)
    return {name: merge([figures[name] for figures in by_rank if name in figures]) for name in names}
