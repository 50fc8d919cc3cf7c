"""What a run needs before it starts: a device, a seed, threads and an environment."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

import cig_envs
from cig_envs.contract import BatchedEnv
from cig_envs.noise import add_noise
from cig_robot.errors import InputError
from cig_robot.models import ranks
from cig_robot.settings import Settings
from cig_robot.training.envs.make import make_env, make_scene

EnvMaker = Callable[..., Any]

_FUNCTION_MARK = "function "


def describe_env(env: str | EnvMaker) -> str:
    """What a run records. A function is only named, since nothing in a run folder is executed."""
    if isinstance(env, str):
        return env
    if not callable(env):
        raise InputError(f"env must be an id or a function that makes one, not a {type(env).__name__}.")
    return _FUNCTION_MARK + getattr(env, "__name__", type(env).__name__)


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise InputError(f"Unknown device '{name}'. Choose from: auto, cpu, cuda, cuda:N.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"There is no device '{name}': PyTorch {torch.__version__} sees "
            f"{torch.cuda.device_count()} GPUs. Use --device cpu."
        )
    if name == "cuda" and ranks.count() > 1:
        return torch.device("cuda", torch.cuda.current_device())
    return device


def worlds_follow_steps(settings: Settings) -> bool:
    """Whether the number of worlds is left to us, and they all step at once on a card."""
    batched = settings.mjcf or settings.task or cig_envs.find_id(settings.env)
    return not settings.num_envs and bool(batched) and choose_device(settings.device).type == "cuda"


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's global generator for a while, and leave the caller's stream as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@contextlib.contextmanager
def thread_limit(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def keep_freed_memory() -> None:
    """Spare each update thousands of page faults.

    glibc hands freed memory back to the system, unless it has seen a larger block freed, up to 32 MiB.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


@contextlib.contextmanager
def open_env(settings: Settings, maker: EnvMaker | None, *, render: bool = False) -> Iterator[BatchedEnv]:
    if maker is None and settings.env.startswith(_FUNCTION_MARK):
        raise InputError(
            f"This run's environment came from the Python {settings.env}. "
            "Pass it again, as env=, to cig_robot.train or cig_robot.evaluate."
        )
    if settings.noise_kwargs and settings.noise == "none":
        raise InputError("There are keyword arguments for noise, but no noise. Choose one with --noise.")
    device = choose_device(settings.device)
    with contextlib.ExitStack() as stack:
        try:
            batch = (settings.num_envs, device, settings.env_kwargs)
            if settings.mjcf or settings.task:
                env = make_scene(settings.mjcf, settings.task, *batch)
            else:
                env = make_env(maker or settings.env, *batch, workers=settings.workers, render=render)
            stack.callback(env.close)
            if settings.noise != "none":
                env = add_noise(env, settings.noise, **settings.noise_kwargs)
        except ValueError as error:
            raise InputError(str(error)) from error
        yield env
