"""A progress bar on a terminal, and plain lines anywhere else."""

import contextlib
from collections.abc import Iterator

from rich import progress
from rich.console import Console

from cig_robot.training.loop import OnUpdate
from cig_robot.training.summary import headline

_PLAIN_LINES = 10


@contextlib.contextmanager
def progress_bar(done: int, total: int, shown: bool) -> Iterator[OnUpdate]:
    console = Console(stderr=True, quiet=not shown, highlight=False)
    bar = progress.Progress(
        progress.BarColumn(20),
        progress.TextColumn("{task.completed:,} steps"),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        progress.TextColumn("{task.description}"),
        console=console,
        disable=not (shown and console.is_terminal),
        refresh_per_second=2,
    )
    task = bar.add_task("", total=total, completed=done)

    def show(steps: int, figures: dict[str, float]) -> None:
        nonlocal done
        bar.update(task, completed=steps, description=headline(figures))
        if bar.disable and steps * _PLAIN_LINES // total > done * _PLAIN_LINES // total:
            console.print(f"{steps:,} of {total:,} steps. {headline(figures)}".rstrip(), soft_wrap=True)
        done = steps

    with contextlib.nullcontext() if bar.disable else bar:
        yield show
