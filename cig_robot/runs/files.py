"""Writing files so that neither a crash nor a second writer can spoil them."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import filelock

from cig_robot.errors import InputError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is complete and on the disk."""
    partial = partial_of(path)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def partial_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


@contextlib.contextmanager
def sole_writer(lock_path: Path) -> Iterator[None]:
    """Make the lock's folder if need be, and refuse if another process holds the lock."""
    folder = lock_path.parent
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(lock_path).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another process is writing to {folder}. Wait for it, or stop it.") from None
    with lock:
        yield
