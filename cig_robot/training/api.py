"""Train and evaluate from Python."""

import contextlib
import dataclasses
import logging
import os
from pathlib import Path
from typing import Any

import imageio.v2 as imageio

from cig_robot.errors import InputError
from cig_robot.models.actor_critic import Policy
from cig_robot.models.randomness import Randomness
from cig_robot.runs.evaluation import play
from cig_robot.runs.folder import Run
from cig_robot.settings import MACHINE_SETTINGS, BonusName, Settings, to_toml
from cig_robot.training.loop import run_to_end
from cig_robot.training.progress import progress_bar
from cig_robot.training.setup import EnvMaker, describe_env, open_env, seeded, thread_limit
from cig_robot.training.trainer import Trainer

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]

# Everything else decides what the saved state means.
_FREE_ON_RESUME = ("steps", *MACHINE_SETTINGS)
_EVALUATION_WORLDS = 16


def train(
    env: str | EnvMaker | None = None,
    *,
    bonus: BonusName | None = None,
    steps: int | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    resume: PathLike | None = None,
    settings: Settings | None = None,
    progress: bool = True,
    **changes: Any,
) -> Run:
    """Train a policy and return its run folder, whose `summary` holds the results.

    `env` is an id, or a function that makes a Gymnasium environment, single or vector. Any other
    setting is a keyword, such as `explore_only=True` or `ppo={"epochs": 2}`. Keywords change
    `settings`, or else the settings of the run to `resume`, or else the defaults.
    """
    named = {"env": env and describe_env(env), "bonus": bonus, "steps": steps, "seed": seed}
    changes |= {name: value for name, value in named.items() if value is not None}
    if resume is not None and out is not None:
        raise InputError("A resumed run stays in its own folder. Leave out --out.")
    previous = None if resume is None else Run(resume)
    settings = (settings or (previous.settings if previous else Settings())).changed(changes)
    to_toml(settings)  # Refuses what cannot be saved, before any folder is made.
    for table in settings.idle_tables():
        log.warning("The [%s] settings have no effect with --bonus %s.", table, settings.bonus)
    if previous:
        _check_resumable(previous, settings)
    elif out is not None:
        Run(out).check_unused()

    with thread_limit(settings.threads), open_env(settings, env if callable(env) else None) as worlds:
        trainer = Trainer(settings, worlds)
        run = previous or (Run.fresh(settings) if out is None else Run(out))
        with run.locked():
            checkpoint = None
            if not previous:
                run.check_unused()
            elif run.checkpoint_path.exists():
                checkpoint = run.read_checkpoint()
                trainer.load_state_dict(checkpoint["trainer"])
            if previous:
                if settings.steps < min(trainer.steps, previous.settings.steps):
                    raise InputError(f"{run.path} is at step {trainer.steps:,}. --steps is the new total.")
                log.info("Resuming %s from step %s.", run.path, f"{trainer.steps:,}")
            run.write_settings(settings)
            with progress_bar(trainer.steps, settings.steps, progress) as show:
                run_to_end(trainer, run, checkpoint, show)
    return run


def _check_resumable(run: Run, settings: Settings) -> None:
    if run.lost_checkpoint:
        raise InputError(
            f"{run.path} has a policy but no checkpoint.pt, so it cannot go on. "
            f"Start a new run with --config {run.config_path}."
        )
    before, after = dataclasses.asdict(run.settings), dataclasses.asdict(settings)
    changed = [name for name in before if before[name] != after[name] and name not in _FREE_ON_RESUME]
    if changed:
        raise InputError(
            f"Cannot resume {run.path} with a different {', '.join(changed)}. "
            f"Only these may change: {', '.join(_FREE_ON_RESUME)}."
        )


def evaluate(
    run: Run | PathLike,
    *,
    episodes: int = 20,
    video: PathLike | None = None,
    deterministic: bool = False,
    env: EnvMaker | None = None,
) -> dict[str, float]:
    """Play new episodes on the run's layout, on the CPU, and return their mean figures.

    Actions are sampled as in training, unless `deterministic`. The same call gives the same result.
    `env` is the function that made the environment, if one did.
    """
    run = run if isinstance(run, Run) else Run(run)
    if episodes < 1:
        raise InputError(f"'episodes' must be at least 1, not {episodes}.")
    if video is not None and Path(video).suffix.lower() != ".mp4":
        raise InputError(f"Videos are written as MP4. Give {video} the ending .mp4.")
    settings = run.settings.changed({"device": "cpu", "workers": 0})
    # An added television finds its place by watching the worlds, so it needs as many as it had.
    if settings.noise != "television":
        settings = settings.changed({"num_envs": min(episodes, _EVALUATION_WORLDS)})
    weights = run.read_policy()
    with open_env(settings, env, render=video is not None) as played, contextlib.ExitStack() as stack:
        with seeded(settings.seed):
            policy = Policy(
                played.observation_space,
                played.action_space,
                settings.policy,
                played.device,
                settings.epsilon,
            )
            random = None if deterministic else Randomness(played.device)
        policy.load_state_dict(weights)
        on_frame = None
        if video is not None:
            Path(video).parent.mkdir(parents=True, exist_ok=True)
            writer = imageio.get_writer(Path(video), fps=played.render_fps, macro_block_size=2)
            on_frame = stack.enter_context(writer).append_data
        return play(policy, played, episodes, settings.seed, random, on_frame)
