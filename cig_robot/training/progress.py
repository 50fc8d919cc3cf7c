"""A progress bar on a terminal, and plain lines anywhere else."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from rich import progress
from rich.console import Console

from cig_robot.training.loop import OnUpdate

_SHOWN = {"coverage": "coverage {:.1%}", "success_rate": "success {:.0%}", "episode_return": "return {:.3g}"}
_PLAIN_LINES = 10


def headline(figures: Mapping[str, Any]) -> str:
    known = {name: figures[name] for name in _SHOWN if figures.get(name) is not None}
    return ", ".join(_SHOWN[name].format(value) for name, value in known.items())


def findings(summary: Mapping[str, Any]) -> str:
    best = summary.get("best")
    return (
        f"{summary['env']} with {summary['bonus']}: {headline(summary) or 'no episode has ended'}.\n"
        f"{summary['steps']:,} steps at {summary['steps_per_second']:,.0f} a second, "
        f"on the {summary['kernel']} kernel."
    ) + (
        f"\nBest in evaluation, at step {best['steps']:,}: {headline(best)}. Use it with --best."
        if best
        else ""
    )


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
