"""A line for each run that ends, above a progress bar if there is a terminal."""

import contextlib
from collections.abc import Callable, Iterator

from rich import progress
from rich.console import Console

from cig_robot.study.definition import Trial
from cig_robot.study.pool import Failure
from cig_robot.study.records import Record
from cig_robot.training.summary import headline


@contextlib.contextmanager
def study_progress(done: int, total: int) -> Iterator[Callable[[Trial, Record | Failure], None]]:
    console = Console(stderr=True, highlight=False)
    bar = progress.Progress(
        progress.BarColumn(20),
        progress.TextColumn("{task.completed:,} of {task.total:,} runs"),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        refresh_per_second=1,
        speed_estimate_period=24 * 3600,  # Runs end minutes apart.
    )
    task = bar.add_task("", total=total, completed=done)

    def show(trial: Trial, outcome: Record | Failure) -> None:
        nonlocal done
        done += 1
        bar.advance(task)
        result = f"failed. {outcome.message}" if isinstance(outcome, Failure) else headline(outcome.final)
        console.out(f"{done:,} of {total:,}. {trial}: {result or 'no episode has ended'}")

    with bar if console.is_terminal else contextlib.nullcontext():
        yield show
