"""Figures for each update, as JSON lines and as TensorBoard events."""

import contextlib
import json
import os
import threading

from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import SummaryWriter

from cig_robot.runs.folder import Run


class Logs(contextlib.ExitStack):
    """Appends to a run's logs. What was logged after the checkpoint, at `steps` and `size`, is dropped."""

    def __init__(self, run: Run, steps: int, size: int) -> None:
        super().__init__()
        with contextlib.ExitStack() as opened:
            opened.callback(setattr, threading, "excepthook", threading.excepthook)
            self._usual_hook, threading.excepthook = threading.excepthook, self._on_error_in_thread
            self._lines = opened.enter_context(run.metrics_path.open("ab"))
            self._lines.truncate(min(size, self._lines.tell()))
            self._events = opened.enter_context(SummaryWriter(run.path, purge_step=steps + 1))
            self.enter_context(opened.pop_all())

    def _on_error_in_thread(self, error: threading.ExceptHookArgs) -> None:
        """TensorBoard's thread would print a traceback for a full disk, which our next call raises too."""
        if not type(error.thread).__module__.startswith("tensorboard."):
            self._usual_hook(error)

    def write(self, steps: int, figures: dict[str, float], steps_per_second: float) -> None:
        """The speed goes to TensorBoard alone, so that equal runs have equal JSON lines."""
        self._lines.write(json.dumps({"steps": steps, **figures}).encode() + b"\n")
        self._lines.flush()
        # One event for all the figures, since each event is a write of its own.
        scalars = {**figures, "steps_per_second": steps_per_second}
        values = [Summary.Value(tag=name, simple_value=value) for name, value in scalars.items()]
        self._events.file_writer.add_summary(Summary(value=values), steps)

    def sync(self) -> int:
        """Put everything on the disk, and return the size that a checkpoint should record."""
        self._events.flush()
        os.fsync(self._lines.fileno())
        return os.fstat(self._lines.fileno()).st_size
