"""Evaluate a run's policy, in an environment apart from the trainer's."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import imageio.v2 as imageio
import torch

from cig_envs.contract import BatchedEnv
from cig_robot.errors import InputError
from cig_robot.models.randomness import Randomness
from cig_robot.runs.evaluation import interface_of, play
from cig_robot.runs.policy import load_policy
from cig_robot.saved.run import PathLike, SavedRun
from cig_robot.settings import Settings
from cig_robot.training.setup import EnvMaker, open_env, seeded

_WORLDS = 16


def evaluate(
    run: PathLike,
    *,
    episodes: int = 20,
    video: PathLike | None = None,
    deterministic: bool = False,
    best: bool = False,
    env: EnvMaker | None = None,
) -> dict[str, float]:
    """Play new episodes on the run's layout, on the CPU, and return their mean figures.

    The policy is the last, or the `best`. Actions are sampled as in training, unless `deterministic`.
    The same call gives the same result. `env` is the function that made the environment, if one did.
    """
    saved = SavedRun(run)
    if episodes < 1:
        raise InputError(f"'episodes' must be at least 1, not {episodes}.")
    if video is not None and Path(video).suffix.lower() != ".mp4":
        raise InputError(f"Videos are written as MP4. Give {video} the ending .mp4.")
    settings, policy = saved.settings, load_policy(saved, best=best)
    with open_played_env(settings, env, episodes, render=video is not None) as played:
        if mismatch := interface_of(played).mismatch(policy.interface):
            raise InputError(f"The environment of {saved.path} has changed: {mismatch}.\nUndo that change.")
        noise = None if deterministic else action_noise(settings)
        with contextlib.nullcontext() if video is None else _camera(played, Path(video)) as film:
            return play(policy.network, played, episodes, settings.seed, noise, film)


def open_played_env(
    settings: Settings, maker: EnvMaker | None, episodes: int, render: bool = False
) -> contextlib.AbstractContextManager[BatchedEnv]:
    # An added television finds its place by watching the worlds, so it needs as many as it had.
    worlds = settings.num_envs if settings.noise == "television" else min(episodes, _WORLDS)
    return open_env(
        settings.changed({"device": "cpu", "workers": 0, "num_envs": worlds}), maker, render=render
    )


def action_noise(settings: Settings) -> Randomness:
    with seeded(settings.seed):
        return Randomness(torch.device("cpu"))


@contextlib.contextmanager
def _camera(env: BatchedEnv, path: Path) -> Iterator[Callable[[], None]]:
    """Each call films one frame. Nothing is written until the first has been drawn."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def writer() -> Any:
            path.parent.mkdir(parents=True, exist_ok=True)
            return stack.enter_context(imageio.get_writer(path, fps=env.render_fps, macro_block_size=2))

        def film() -> None:
            try:
                frame = env.render()
            except (RuntimeError, ValueError) as error:
                raise InputError(f"No video: {str(error).splitlines()[0].removesuffix(' Tried:')}") from error
            writer().append_data(frame)

        yield film
