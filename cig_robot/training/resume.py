"""Go on with a run, unless that would change what its saved state means."""

import dataclasses
import logging
import tomllib

from cig_robot.errors import InputError
from cig_robot.models import ranks
from cig_robot.runs.evaluation import interface_of
from cig_robot.runs.folder import Run
from cig_robot.settings import MACHINE_SETTINGS, Settings
from cig_robot.training.loop import Loop

log = logging.getLogger(__name__)

_FREE = ("steps", *MACHINE_SETTINGS)


def check_resumable(run: Run, settings: Settings) -> None:
    """What can be refused before an environment is made."""
    if run.lost_checkpoint:
        raise InputError(
            f"{run.path} has a policy but no checkpoint.pt, so it cannot go on. "
            f"Start a new run with --config {run.config_path}."
        )
    _refuse_changes(run, run.settings, settings)


def restore(loop: Loop) -> None:
    """Load the run's checkpoint. With none, it starts again."""
    run, trainer = loop.run, loop.trainer
    if run.checkpoint_path.exists():
        checkpoint = run.read_checkpoint()
        # config.toml may have been edited since.
        _refuse_changes(run, Settings().changed(tomllib.loads(checkpoint["settings"])), trainer.settings)
        if mismatch := interface_of(trainer.env).mismatch(run.interface):
            raise InputError(f"Cannot resume {run.path}: {mismatch}.\nUndo the change to its environment.")
        with run.fitting():
            loop.load_state_dict(checkpoint)
        if (saved := 1 + len(checkpoint["other_ranks"])) != ranks.count():
            log.warning("The number of processes changes from %d to %d.", saved, ranks.count())
    if trainer.settings.steps < min(trainer.steps, run.settings.steps):
        raise InputError(f"{run.path} is at step {trainer.steps:,}. --steps is the new total.")
    log.info("Resuming %s from step %s.", run.path, f"{trainer.steps:,}")


def _refuse_changes(run: Run, saved: Settings, wanted: Settings) -> None:
    before, after = dataclasses.asdict(saved), dataclasses.asdict(wanted)
    if changed := [name for name in before if before[name] != after[name] and name not in _FREE]:
        raise InputError(
            f"Cannot resume {run.path} with a different {', '.join(changed)}. "
            f"Only these may change: {', '.join(_FREE)}.\nTo change others, start a new run with --init-from."
        )
