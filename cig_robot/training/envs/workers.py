"""Worlds shared out among worker processes, several to a process."""

import multiprocessing
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import pairwise
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from multiprocessing.util import Finalize
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector.utils import CloudpickleWrapper

from cig_envs.contract import Observation
from cig_envs.nested import map_leaves
from cig_robot.errors import InputError, TrainingError
from cig_robot.training.envs.serial import SerialWorlds
from cig_robot.training.envs.worlds import ArrayStep, Worlds

_SECONDS_TO_CLOSE = 3
_SECONDS_BETWEEN_CHECKS = 1


class WorkerWorlds(Worlds):
    """`make_world(i)` is called in a worker, once for each world."""

    def __init__(self, make_world: Callable[[int], gym.Env[Any, Any]], num_envs: int, workers: int) -> None:
        self.num_envs = num_envs
        workers = min(workers, num_envs)
        bounds = [num_envs * worker // workers for worker in range(workers + 1)]
        self._shares = [slice(start, stop) for start, stop in pairwise(bounds)]
        self._pipes: list[Connection] = []
        self.processes: list[BaseProcess] = []
        # At exit multiprocessing would send SIGTERM, which workers ignore, and then wait for them.
        self._stop = Finalize(self, _stop, args=(self._pipes, self.processes), exitpriority=0)
        context = _context()
        for share in self._shares:
            ours, theirs = context.Pipe()
            self._pipes.append(ours)
            make_share: Any = partial(_make_share, make_world, share)
            process = context.Process(
                target=_serve, args=(CloudpickleWrapper(make_share), theirs, self._pipes), daemon=True
            )
            process.start()
            theirs.close()
            self.processes.append(process)
        self.description = self._call("describe", [()] * workers)[0]

    def reset(self, mask: np.ndarray, seed: int | None = None) -> Observation:
        arguments = [(mask[share], None if seed is None else seed + share.start) for share in self._shares]
        return _join(self._call("reset", arguments))

    def step(self, actions: np.ndarray) -> ArrayStep:
        steps = self._call("step", [(actions[share],) for share in self._shares])
        info = {
            name: np.concatenate([step.info.get(name, np.zeros_like(step.valid)) for step in steps])
            for name in set().union(*(step.info for step in steps))
        }
        return ArrayStep(*_join([step._replace(info=None) for step in steps]))._replace(info=info)

    def render(self) -> Any:
        return self._call("render", [()])[0]

    def close(self) -> None:
        self._stop()

    def _call(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Call `method` in the first `len(arguments)` workers at once."""
        try:
            for pipe, share in zip(self._pipes, arguments, strict=False):
                # A worker that has gone is found, with its reason, when its answer is read.
                with suppress(ConnectionError):
                    pipe.send((method, share))
            return [self._answer(worker) for worker in range(len(arguments))]
        except Exception:
            self.close()
            raise

    def _answer(self, worker: int) -> Any:
        pipe, process = self._pipes[worker], self.processes[worker]
        try:
            # A dead worker's own children can keep its pipe open.
            while not pipe.poll(_SECONDS_BETWEEN_CHECKS):
                if not process.is_alive():
                    raise EOFError
            result, failure = pipe.recv()
        except (EOFError, ConnectionError):
            process.join(_SECONDS_TO_CLOSE)
            raise TrainingError(
                f"Environment worker {worker} died with exit code {process.exitcode}. "
                "Check that memory has not run out, or run with --workers 0 to see the cause."
            ) from None
        if failure is not None:
            raise failure
        return result


def _context() -> Any:
    """Under Python 3.14's default, each worker would load torch and run the user's script again."""
    default, *_ = multiprocessing.get_all_start_methods()
    method = multiprocessing.get_start_method(allow_none=True) or default
    return multiprocessing.get_context("fork" if sys.platform == "linux" and method == default else method)


def _join(batches: Sequence[Any]) -> Any:
    return map_leaves(lambda *arrays: np.concatenate(arrays), *batches)


def _stop(pipes: Sequence[Connection], processes: Sequence[BaseProcess]) -> None:
    for pipe in pipes:
        # Other forked processes may hold this pipe open, so closing it is not enough.
        with suppress(OSError):
            pipe.send(None)
        pipe.close()
    for process in processes:
        process.join(_SECONDS_TO_CLOSE)
        process.kill()
        process.join()


def _make_share(make_world: Callable[[int], gym.Env[Any, Any]], share: slice) -> Worlds:
    return SerialWorlds([make_world(world) for world in range(share.start, share.stop)])


def _serve(make_share: Callable[[], Worlds], pipe: Connection, parent_pipes: Sequence[Connection]) -> None:
    # Terminals and schedulers signal the whole group. The parent saves first, then closes the workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # With no copies of the parent's ends left here, the parent's death reads as the end of the pipe.
    for inherited in parent_pipes:
        inherited.close()
    torch.set_num_threads(1)
    with suppress(ConnectionError):
        try:
            with closing(make_share()) as worlds:
                while (request := pipe.recv()) is not None:
                    method, arguments = request
                    result = (
                        worlds.description if method == "describe" else getattr(worlds, method)(*arguments)
                    )
                    pipe.send((result, None))
        except InputError as error:
            pipe.send((None, error))
        except Exception:
            # The fault is in the user's environment, and this traceback is all that can find it.
            pipe.send(
                (None, TrainingError(f"An environment worker failed:\n{traceback.format_exc().rstrip()}"))
            )
