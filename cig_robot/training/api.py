"""Train from Python."""

import contextlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from cig_robot.errors import InputError
from cig_robot.models import ranks
from cig_robot.runs.evaluation import interface_of
from cig_robot.runs.folder import Run
from cig_robot.saved.run import PathLike
from cig_robot.settings import BonusName, Settings, to_toml
from cig_robot.settings.batches import card_worlds
from cig_robot.settings.files import starting_settings
from cig_robot.training.launch import join_ranks
from cig_robot.training.loop import Loop
from cig_robot.training.periodic import PeriodicEvaluation, refusing_repeats
from cig_robot.training.progress import progress_bar
from cig_robot.training.resume import check_resumable, restore
from cig_robot.training.setup import EnvMaker, describe_env, open_env, thread_limit, worlds_follow_steps
from cig_robot.training.trainer import Trainer
from cig_robot.training.warm_start import warm_start

log = logging.getLogger(__name__)


def train(
    env: str | EnvMaker | None = None,
    *,
    bonus: BonusName | None = None,
    steps: int | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    resume: PathLike | None = None,
    init_from: PathLike | None = None,
    settings: Settings | None = None,
    progress: bool = True,
    **changes: Any,
) -> Run:
    """Train a policy and return its run folder, whose `summary` holds the results.

    `env` is an id, or a function that makes a Gymnasium environment, single or vector. Any other
    setting is a keyword, such as `explore_only=True` or `ppo={"epochs": 2}`. Keywords change
    `settings`, or else the settings of the run to `resume` or to `init_from`, or else the defaults.

    Under torchrun, every process calls this with the same arguments, and together they train one run.
    """
    source = None if init_from is None else os.fspath(init_from)
    named = {
        "env": env and describe_env(env),
        "bonus": bonus,
        "steps": steps,
        "seed": seed,
        "init_from": source,
    }
    changes |= {name: value for name, value in named.items() if value is not None}
    if resume is not None and out is not None:
        raise InputError("A resumed run stays in its own folder. Leave out --out.")
    previous = None if resume is None else Run(resume)
    settings = (settings or (previous.settings if previous else starting_settings(source))).changed(changes)
    to_toml(settings)  # Refuses what cannot be saved, before any folder is made.
    join_ranks(settings.device)
    for table in settings.idle_tables():
        log.warning("The [%s] settings have no effect with --bonus %s.", table, settings.bonus)
    if settings.select and settings.bonus_settings is None:
        log.warning("--select has no effect with --bonus %s.", settings.bonus)
    # The number is saved with the run, which may go on with other steps or on another device.
    if previous:
        settings = settings.changed({"num_envs": settings.num_envs or previous.settings.num_envs})
    elif worlds_follow_steps(settings):
        usual = card_worlds(settings.steps // ranks.count(), settings.ppo.rollout_steps)
        settings = settings.changed({"num_envs": usual})
    if previous:
        check_resumable(previous, settings)
    elif out is not None:
        Run(out).check_unused()

    maker = refusing_repeats(env) if callable(env) else None
    with (
        _explaining_memory(),
        thread_limit(settings.threads),
        open_env(settings, maker) as worlds,
        PeriodicEvaluation(settings, maker) as evaluation,
    ):
        trainer = Trainer(settings, worlds)
        if settings.init_from and not (previous and previous.checkpoint_path.exists()):
            warm_start(trainer, Run(settings.init_from))
        writes = ranks.index() == 0
        run = previous or (Run(out) if out is not None else _fresh_run(settings))
        loop = Loop(trainer, evaluation, run)
        with run.locked() if writes else contextlib.nullcontext():
            if previous:
                restore(loop)
            elif writes:
                run.check_unused()
            ranks.gather(None)  # Every rank has read the folder before it changes.
            if writes:
                run.write_settings(settings)
                run.write_interface(interface_of(worlds))
            with progress_bar(trainer.steps, settings.steps, progress and writes) as show:
                loop.run_to_end(show)
    return run


def _fresh_run(settings: Settings) -> Run:
    """A new folder, which the first rank makes for all."""
    return Run(ranks.gather(Run.fresh(settings).path if ranks.index() == 0 else Path())[0])


@contextlib.contextmanager
def _explaining_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # On a CPU, torch gives a failed allocation no type of its own.
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            raise InputError(
                "This run does not fit in memory. Lower --num-envs, or the sizes of its batches and networks."
            ) from error
        raise
