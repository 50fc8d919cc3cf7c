"""What a run has come to: the figures of summary.json, and the same in words."""

from collections.abc import Mapping
from typing import Any

from cig_robot import ops
from cig_robot.models import bound, ranks
from cig_robot.runs import episodes
from cig_robot.training.trainer import Trainer

# Figures of the last update, where it has them, and the name that each is logged under.
_LATEST = {
    **{name: name for name in (*episodes.FIGURES, "coverage", "cells")},
    **{name: f"bonus/{name}" for name in bound.FIGURES},
}
_SHOWN = {"coverage": "coverage {:.1%}", "success_rate": "success {:.0%}", "episode_return": "return {:.3g}"}


def summarise(trainer: Trainer, seconds: float) -> dict[str, Any]:
    settings, tally, steps = trainer.settings, trainer.tally, trainer.steps
    return {
        "env": settings.env_name,
        "bonus": settings.bonus,
        "seed": settings.seed,
        "steps": steps,
        "seconds": seconds,
        "steps_per_second": steps / seconds if seconds else 0.0,
        "device": str(trainer.env.device),
        "processes": ranks.count(),
        "kernel": ops.kernel_name(trainer.env.device),
        "episodes": tally.episodes_ended,
        "episode_return": None,  # Until an episode has ended.
        **{name: tally.figures[logged] for name, logged in _LATEST.items() if logged in tally.figures},
        **{name: count / max(steps, 1) for name, count in tally.flag_steps.items()},
        "faults": tally.faults,
    }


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
