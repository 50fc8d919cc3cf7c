"""Figures for each update, as JSON lines and as TensorBoard events."""

import json
import os

from torch.utils.tensorboard import SummaryWriter

from cig_robot.runs.folder import Run


class Logs:
    """Appends to a run's logs. What was logged after the checkpoint, at `steps` and `size`, is dropped."""

    def __init__(self, run: Run, steps: int, size: int) -> None:
        self._lines = run.metrics_path.open("ab")
        self._lines.truncate(min(size, self._lines.tell()))
        self._events = SummaryWriter(run.path, purge_step=steps + 1)

    def write(self, steps: int, figures: dict[str, float], steps_per_second: float) -> None:
        """The speed goes to TensorBoard alone, so that equal runs have equal JSON lines."""
        self._lines.write(json.dumps({"steps": steps, **figures}).encode() + b"\n")
        self._lines.flush()
        for name, value in {**figures, "steps_per_second": steps_per_second}.items():
            self._events.add_scalar(name, value, steps)

    def sync(self) -> int:
        """Put everything on the disk, and return the size that a checkpoint should record."""
        self._events.flush()
        os.fsync(self._lines.fileno())
        return os.fstat(self._lines.fileno()).st_size

    def close(self) -> None:
        self._events.close()
        self._lines.close()
