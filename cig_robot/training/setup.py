"""From settings to a device and an environment."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

from cig_envs.contract import BatchedEnv
from cig_envs.noise import add_noise
from cig_robot.errors import InputError
from cig_robot.settings import Settings
from cig_robot.training.envs import make_env

EnvMaker = Callable[..., Any]

_FUNCTION_MARK = "function "


def describe_env(env: str | EnvMaker) -> str:
    """What a run records. A function is only named, since nothing in a run folder is executed."""
    return env if isinstance(env, str) else _FUNCTION_MARK + getattr(env, "__name__", type(env).__name__)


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
    return device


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


@contextlib.contextmanager
def open_env(settings: Settings, maker: EnvMaker | None, *, render: bool = False) -> Iterator[BatchedEnv]:
    if maker is None and settings.env.startswith(_FUNCTION_MARK):
        raise InputError(
            f"This run's environment came from the Python {settings.env}. "
            "Pass it again, as env=, to cig_robot.train or cig_robot.evaluate."
        )
    device = choose_device(settings.device)
    with contextlib.ExitStack() as stack:
        try:
            env = make_env(
                maker or settings.env,
                settings.num_envs,
                device,
                settings.env_kwargs,
                workers=settings.workers,
                render=render,
            )
            stack.callback(env.close)
            if settings.noise != "none":
                env = add_noise(env, settings.noise, **settings.noise_kwargs)
        except ValueError as error:
            raise InputError(str(error)) from error
        yield env
