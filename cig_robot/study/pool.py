"""Worker processes that are reused, replaced when they crash, and never outlive their parent.

In the standard library's pools, one dead worker either breaks every task or hangs its own.
"""

import contextlib
import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple, TypeVar

from cig_robot.errors import InputError, Stopped, TrainingError

Task = TypeVar("Task")
Result = TypeVar("Result")

_SECONDS_BETWEEN_CHECKS = 0.2
_SECONDS_TO_SAVE = 60


class Failure(NamedTuple):
    """Why a task gave no result. `details` is the traceback of an error that nobody foresaw."""

    message: str
    details: str = ""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Pool:
    """Up to `size` workers, started when there is work for them.

    Once `stopping()` is true no task starts, and those in hand get SIGTERM, as they do if the parent dies.
    """

    def __init__(self, size: int, stopping: Callable[[], bool]) -> None:
        self._size, self._stopping = size, stopping
        # A fork would copy the state of torch's threads and of CUDA, and the lifeline's other end.
        self._context = multiprocessing.get_context("spawn")
        # Nothing is ever sent on the lifeline. Workers watch for its end, which even kill -9 brings about.
        self._watched, self._lifeline = self._context.Pipe(duplex=False)
        self._workers: dict[Connection, BaseProcess] = {}

    def run(
        self, function: Callable[[Task], Result], tasks: Iterable[Task]
    ) -> Iterator[tuple[Task, Result | Failure]]:
        """Start tasks in order, and yield each as it ends. One that is cut short by a stop is not yielded."""
        waiting = deque(tasks)
        busy: dict[Connection, Task] = {}
        while waiting or busy:
            if self._stopping():
                waiting.clear()
                self._lifeline.close()
            while waiting and len(busy) < self._size:
                pipe = next((pipe for pipe in self._workers if pipe not in busy), None) or self._start()
                busy[pipe] = waiting.popleft()
                with contextlib.suppress(ConnectionError):  # A dead worker is found when it is read.
                    pipe.send((function, busy[pipe]))
            wait(list(busy), _SECONDS_BETWEEN_CHECKS)
            # A dead worker's own children can keep its pipe open.
            for pipe in [pipe for pipe in busy if pipe.poll() or not self._workers[pipe].is_alive()]:
                task, outcome = busy.pop(pipe), self._receive(pipe)
                if not (isinstance(outcome, Failure) and self._stopping()):
                    yield task, outcome

    def close(self) -> None:
        """End the workers at once."""
        for pipe in list(self._workers):
            self._dismiss(pipe)
        self._lifeline.close()
        self._watched.close()

    def _start(self) -> Connection:
        ours, theirs = self._context.Pipe()
        process = self._context.Process(target=_serve, args=(theirs, self._watched))
        process.start()
        theirs.close()
        self._workers[ours] = process
        return ours

    def _receive(self, pipe: Connection) -> Any:
        with contextlib.suppress(EOFError, OSError):
            if pipe.poll():
                outcome = pipe.recv()
                if isinstance(outcome, Failure):
                    self._dismiss(pipe)  # An error may have left its libraries in any state.
                return outcome
        self._workers[pipe].join(1)
        code = self._dismiss(pipe)
        cause = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit code {code}"
        return Failure(f"Its process died with {cause}. Check that memory has not run out.")

    def _dismiss(self, pipe: Connection) -> int:
        process = self._workers.pop(pipe)
        process.kill()
        process.join()
        pipe.close()
        return process.exitcode or 0


def _serve(pipe: Connection, lifeline: Connection) -> None:
    # Training listens for these itself, and saves. At other times they would only cut a task short.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.environ["OMP_NUM_THREADS"] = "1"  # NumPy and torch load with the first task.
    threading.Thread(target=_stop_when_cut, args=(lifeline,), daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            pipe.send(_attempt(*pipe.recv()))


def _attempt(function: Callable[[Task], Result], task: Task) -> Result | Failure:
    try:
        return function(task)
    except (InputError, TrainingError, Stopped) as error:
        return Failure(str(error))
    except Exception as error:
        return Failure(f"{type(error).__name__}: {error}", traceback.format_exc())


def _stop_when_cut(lifeline: Connection) -> None:
    wait([lifeline])
    # Again and again, because a run that is still being set up does not listen yet.
    for _ in range(round(_SECONDS_TO_SAVE / _SECONDS_BETWEEN_CHECKS)):
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_SECONDS_BETWEEN_CHECKS)
    os._exit(1)
