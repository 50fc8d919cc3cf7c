"""Repeat updates until the run is done or is told to stop, logging and saving on the way."""

import contextlib
import shlex
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from cig_robot import ops
from cig_robot.errors import Stopped
from cig_robot.runs.folder import Run
from cig_robot.runs.logs import Logs
from cig_robot.training.trainer import Trainer

OnUpdate = Callable[[int, dict[str, float]], None]

_SUMMARISED = ("episode_return", "episode_length", "success_rate", "coverage", "cells")


def run_to_end(trainer: Trainer, run: Run, checkpoint: dict[str, Any] | None, on_update: OnUpdate) -> None:
    settings = trainer.settings
    seconds = checkpoint["seconds"] if checkpoint else 0.0
    logs = Logs(run, trainer.steps, checkpoint["metrics_size"] if checkpoint else 0)

    def save() -> None:
        state = {"trainer": trainer.state_dict(), "seconds": seconds, "metrics_size": logs.sync()}
        run.write(state, trainer.policy.state_dict(), summarise(trainer, seconds))

    with contextlib.closing(logs), deferred_signals() as signals:
        saved_at = seconds
        while trainer.steps < settings.steps and not signals:
            if seconds - saved_at >= settings.checkpoint_seconds:
                save()
                saved_at = seconds
            started, steps_before = time.perf_counter(), trainer.steps
            figures = trainer.iterate()
            logs.write(
                trainer.steps, figures, (trainer.steps - steps_before) / (time.perf_counter() - started)
            )
            on_update(trainer.steps, figures)
            seconds += time.perf_counter() - started
        save()
    if signals:
        resume = shlex.join(["cig-robot", "train", "--resume", str(run.path)])
        raise Stopped(f"Stopped and saved at step {trainer.steps:,}. Go on with: {resume}", signals[0])


def summarise(trainer: Trainer, seconds: float) -> dict[str, Any]:
    settings, steps = trainer.settings, trainer.steps
    latest = {name: trainer.figures[name] for name in _SUMMARISED if name in trainer.figures}
    return {
        "env": settings.env,
        "bonus": settings.bonus,
        "seed": settings.seed,
        "steps": steps,
        "seconds": seconds,
        "steps_per_second": steps / seconds if seconds else 0.0,
        "device": str(trainer.env.device),
        "kernel": ops.kernel_name(trainer.env.device),
        "episodes": int(trainer.episodes.ended.added),
        "episode_return": None,  # Until an episode has ended.
        **latest,
        **{name: count / max(steps, 1) for name, count in trainer.flag_steps.items()},
        "faults": trainer.faults,
    }


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Note SIGINT and SIGTERM, so that the update in hand can finish. A second one acts at once."""
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def note(number: int, _frame: object) -> None:
        received.append(number)
        signal.signal(number, previous[number])

    previous: dict[int, Any] = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
