"""The files of a run. Each is replaced whole, and none is ever executed."""

import contextlib
import itertools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import filelock
import safetensors.torch
import torch
from torch import Tensor

from cig_robot.errors import InputError
from cig_robot.settings import CONFIG_NAME, Settings, read_run_settings, to_toml

FORMAT = 1


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is complete and on the disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class Run:
    """A run folder."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.config_path = self.path / CONFIG_NAME
        self.metrics_path = self.path / "metrics.jsonl"
        self.checkpoint_path = self.path / "checkpoint.pt"
        self.policy_path = self.path / "policy.safetensors"
        self.summary_path = self.path / "summary.json"
        self._lock_path = self.path / ".lock"

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @classmethod
    def fresh(cls, settings: Settings) -> "Run":
        """A new folder under ./runs, named after the settings."""
        stem = re.sub(r"[^\w.-]+", "-", f"{settings.env}_{settings.bonus}_seed{settings.seed}").strip("-")
        for attempt in itertools.count(1):
            path = Path("runs", stem if attempt == 1 else f"{stem}_{attempt}")
            with contextlib.suppress(FileExistsError):
                path.mkdir(parents=True)
                break
        return cls(path)

    @property
    def settings(self) -> Settings:
        return read_run_settings(self.path)

    @property
    def summary(self) -> dict[str, Any]:
        return json.loads(self.summary_path.read_bytes())

    @property
    def metrics(self) -> list[dict[str, float]]:
        """One entry for each update. A line that is still being written is left out."""
        return [json.loads(line) for line in self.metrics_path.read_bytes().split(b"\n")[:-1]]

    @property
    def lost_checkpoint(self) -> bool:
        """The checkpoint is written first, so it was there once if the policy is."""
        return self.policy_path.exists() and not self.checkpoint_path.exists()

    def check_unused(self) -> None:
        if self.config_path.exists():
            raise InputError(f"{self.path} already holds a run. Use --resume, or choose another --out.")
        if self.path.exists() and (not self.path.is_dir() or set(self.path.iterdir()) - {self._lock_path}):
            raise InputError(f"{self.path} is not an empty folder. Choose another --out.")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder if need be, and keep other processes from writing to it."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self._lock_path).acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"Another process is writing to {self.path}. Wait for it, or stop it.") from None
        with lock:
            yield

    def write_settings(self, settings: Settings) -> None:
        with replacing(self.config_path) as file:
            file.write(to_toml(settings).encode())

    def write(self, checkpoint: dict[str, Any], policy: dict[str, Tensor], summary: dict[str, Any]) -> None:
        with replacing(self.checkpoint_path) as file:
            torch.save({"format": FORMAT, **checkpoint}, file)
        with replacing(self.policy_path) as file:
            file.write(safetensors.torch.save(policy, metadata={"cig_robot_format": str(FORMAT)}))
        with replacing(self.summary_path) as file:
            file.write(json.dumps({"format": FORMAT, **summary}, indent=2).encode() + b"\n")

    def read_checkpoint(self) -> dict[str, Any]:
        try:
            checkpoint = torch.load(self.checkpoint_path, map_location="cpu", weights_only=True)
        except Exception as error:  # Each kind of damage raises its own type.
            raise InputError(
                f"{self.checkpoint_path} is damaged ({type(error).__name__}). "
                f"Restore it, or start again with --config {self.config_path}."
            ) from None
        if checkpoint["format"] > FORMAT:
            raise InputError(f"{self.path} was written by a newer cig-robot. Upgrade to open it.")
        return checkpoint

    def read_policy(self) -> dict[str, Tensor]:
        if not self.policy_path.is_file():
            raise InputError(f"{self.path} has no policy yet. Wait for its first checkpoint, or resume it.")
        try:
            return safetensors.torch.load(self.policy_path.read_bytes())
        except safetensors.SafetensorError as error:
            raise InputError(f"{self.policy_path} is damaged ({error}). --resume writes it again.") from None
