"""The files of a run, read as data. None is ever executed."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from cig_robot.errors import InputError
from cig_robot.saved.interface import Interface
from cig_robot.settings import CONFIG_NAME, Settings, read_run_settings
from cig_robot.settings.files import read_toml

FORMAT = 1

PathLike = str | os.PathLike[str]


class SavedRun:
    """A run folder to read. It can stand wherever its path can."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()
        self.config_path = self.path / CONFIG_NAME
        self.interface_path = self.path / "interface.toml"
        self.metrics_path = self.path / "metrics.jsonl"
        self.checkpoint_path = self.path / "checkpoint.pt"
        self.policy_path = self.path / "policy.safetensors"
        self.best_policy_path = self.path / "best.safetensors"
        self.summary_path = self.path / "summary.json"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.path)!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def settings(self) -> Settings:
        return read_run_settings(self.path)

    @property
    def interface(self) -> Interface:
        table = read_toml(self.interface_path)
        try:
            version = table.pop("format")
            interface = Interface.from_table(table) if version <= FORMAT else None
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"{self.interface_path} is damaged ({error}). Restore it.") from None
        if interface is None:
            raise self._too_new()
        return interface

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

    def read_checkpoint(self) -> dict[str, Any]:
        if self.lost_checkpoint:
            raise InputError(
                f"{self.path} has no {self.checkpoint_path.name}, so its bonus is gone. A study keeps them "
                "with keep_checkpoints = true.\n--init-from with another --bonus takes the policy alone."
            )
        if not self.checkpoint_path.exists():
            raise InputError(f"{self.path} has no {self.checkpoint_path.name}. Wait for the run's first.")
        try:
            checkpoint = torch.load(self.checkpoint_path, map_location="cpu", weights_only=True)
            too_new = checkpoint["format"] > FORMAT
        except Exception as error:  # Each kind of damage raises its own type.
            raise InputError(
                f"{self.checkpoint_path} is damaged ({type(error).__name__}). "
                f"Restore it, or start again with --config {self.config_path}."
            ) from None
        if too_new:
            raise self._too_new()
        return checkpoint

    def read_policy(self, best: bool = False) -> dict[str, Tensor]:
        path = self.best_policy_path if best else self.policy_path
        if not self.policy_path.is_file():
            raise InputError(f"{self.path} has no policy yet. Wait for its first checkpoint, or resume it.")
        if not path.is_file():
            raise InputError(
                f"{self.path} has no best policy, since it was not evaluated while it trained. "
                "Use its last one, or train with a lower --eval-every."
            )
        try:
            return safetensors.torch.load(path.read_bytes())
        except safetensors.SafetensorError as error:
            raise InputError(f"{path} is damaged ({error}). {self._policy_remedy()}") from None

    def _policy_remedy(self) -> str:
        try:
            self.read_checkpoint()
        except InputError:
            return (
                f"No usable {self.checkpoint_path.name} is left to write it from.\n"
                f"Restore either, or start again with --config {self.config_path}."
            )
        return "--resume writes it again."

    @contextlib.contextmanager
    def fitting(
        self, remedy: str = "Undo any change to its config.toml or its environment."
    ) -> Iterator[None]:
        """Explain a failure to load this run's state into what was made for it."""
        try:
            yield
        except InputError:
            raise
        except (RuntimeError, KeyError, ValueError) as error:
            detail = str(error).splitlines()[-1].strip().partition(":")[0][:100]
            raise InputError(f"What {self.path} saved does not fit ({detail}).\n{remedy}") from None

    def _too_new(self) -> InputError:
        return InputError(f"{self.path} was written by a newer cig-robot. Upgrade to open it.")
