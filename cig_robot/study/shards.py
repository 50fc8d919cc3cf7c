"""One study shared among processes, which may be on different machines."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import filelock

from cig_robot.errors import InputError
from cig_robot.study.definition import Trial


class Shard(NamedTuple):
    """`position` counts from 0."""

    position: int
    parts: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        """0/N and N/N are the same part, so that a job array may count from 0 or from 1."""
        found = re.fullmatch(r"(\d+)/([1-9]\d*)", text)
        if found is None or int(found[1]) > int(found[2]):
            raise InputError(f"'shard' must be I/N with I at most N, such as 2/8, not '{text}'.")
        return cls((int(found[1]) - 1) % int(found[2]), int(found[2]))

    def of(self, trials: Sequence[Trial]) -> list[Trial]:
        """This part of a study's runs, in their order. It does not depend on which have finished."""
        # Dealt in the grid's own order, one part could get every run of the slowest method.
        dealt = sorted(trials, key=lambda trial: (trial.environment, trial.method, trial.settings.seed))
        own = {trial.key for trial in dealt[self.position :: self.parts]}
        return [trial for trial in trials if trial.key in own]


def shared_files(out: Path) -> filelock.BaseFileLock:
    """Hold this to write the data file or the report."""
    out.mkdir(parents=True, exist_ok=True)
    return filelock.FileLock(out / ".lock")
