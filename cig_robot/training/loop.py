"""Repeat updates until the run is done or is told to stop, logging and saving on the way."""

import contextlib
import errno
import shlex
import time
from collections.abc import Callable, Sequence
from typing import Any

from cig_robot.errors import Stopped, TrainingError
from cig_robot.models import ranks
from cig_robot.runs.folder import Run
from cig_robot.runs.logs import Logs
from cig_robot.settings import to_toml
from cig_robot.training.periodic import PeriodicEvaluation
from cig_robot.training.signals import deferred_signals
from cig_robot.training.summary import summarise
from cig_robot.training.trainer import Trainer

OnUpdate = Callable[[int, dict[str, float]], None]

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Loop:
    """Of several ranks, only the first evaluates and writes. The others have no `logs`."""

    def __init__(self, trainer: Trainer, evaluation: PeriodicEvaluation, run: Run) -> None:
        self.trainer, self.evaluation, self.run = trainer, evaluation, run
        self._seconds = 0.0
        self._metrics_size = 0
        self._saved_steps: int | None = None

    def run_to_end(self, on_update: OnUpdate) -> None:
        resume = shlex.join(["cig-robot", "train", "--resume", str(self.run.path)])
        try:
            with (
                contextlib.nullcontext()
                if ranks.index() > 0
                else Logs(self.run, self.trainer.steps, self._metrics_size) as logs,
                deferred_signals() as signals,
            ):
                try:
                    stop = self._train(logs, on_update, signals)
                except TrainingError:
                    # An earlier checkpoint is further from the trouble, so it stays if there is one.
                    if self._saved_steps is None:
                        self._save(logs)
                    raise
                self._save(logs)
        except TrainingError as error:
            raise TrainingError(
                f"{error}\nThe checkpoint at step {self._saved_steps:,} is intact. Go on with: {resume}"
            ) from error
        except OSError as error:
            if error.errno not in _DISK_FULL:
                raise
            raise TrainingError(
                f"Cannot write to {self.run.path}: {error.strerror}.\nMake room, then go on with: {resume}"
            ) from error
        if stop := [*stop, *signals]:
            raise Stopped(f"Stopped and saved at step {self.trainer.steps:,}. Go on with: {resume}", stop[0])

    def _train(self, logs: Logs | None, on_update: OnUpdate, signals: Sequence[int]) -> list[int]:
        """Returns the signals that stopped it, whichever rank they came to."""
        settings, saved_at = self.trainer.settings, time.monotonic()
        while self.trainer.steps < settings.steps:
            self._update(logs, on_update)
            due = time.monotonic() - saved_at >= settings.checkpoint_seconds
            wishes = ranks.gather((list(signals), due))
            if stop := [number for received, _ in wishes for number in received]:
                return stop
            if any(due for _, due in wishes):
                self._save(logs)
                saved_at = time.monotonic()
        return []

    def _update(self, logs: Logs | None, on_update: OnUpdate) -> None:
        trainer = self.trainer
        started, steps_before = time.perf_counter(), trainer.steps
        figures = trainer.iterate()
        if logs is None:
            return
        paused = time.perf_counter()
        evaluated = self.evaluation.after_update(trainer.policy, trainer.steps, "episode_return" in figures)
        resumed = time.perf_counter()
        logs.write(trainer.steps, figures | evaluated, (trainer.steps - steps_before) / (paused - started))
        on_update(trainer.steps, figures)
        self._seconds += (paused - started) + (time.perf_counter() - resumed)

    def _save(self, logs: Logs | None) -> None:
        state = self.trainer.state_dict()
        others = ranks.states_of_others(state)
        if logs is not None:
            self._write(logs, state, others)
        # torchrun ends every process once one has stopped, so all wait for the files.
        ranks.gather(None)
        self._saved_steps = self.trainer.steps

    def _write(self, logs: Logs, state: dict[str, Any], others: list[dict[str, Any]]) -> None:
        trainer, evaluation = self.trainer, self.evaluation
        checkpoint = {
            "settings": to_toml(trainer.settings),
            "trainer": state,
            "other_ranks": others,
            # For those who load the bonus alone. It shares the trainer's tensors, so it takes no room.
            "bonus": None if trainer.bonus is None else trainer.bonus.state_dict(),
            "evaluation": evaluation.state_dict(),
            "seconds": self._seconds,
            "metrics_size": logs.sync(),
        }
        summary = summarise(trainer, self._seconds)
        if evaluation.best_figures:
            summary["best"] = evaluation.best_figures
        self.run.write(checkpoint, trainer.policy.state_dict(), evaluation.best_policy, summary)

    def load_state_dict(self, checkpoint: dict[str, Any]) -> None:
        self.trainer.load_states([checkpoint["trainer"], *checkpoint["other_ranks"]])
        self.evaluation.load_state_dict(checkpoint["evaluation"])
        self._seconds, self._metrics_size = checkpoint["seconds"], checkpoint["metrics_size"]
        self._saved_steps = self.trainer.steps
