"""Writing a run folder. Each file is replaced whole."""

import contextlib
import io
import itertools
import json
import re
from pathlib import Path
from typing import Any

import safetensors.torch
import tomli_w
import torch
from torch import Tensor

from cig_robot.errors import InputError
from cig_robot.runs.files import partial_of, replacing, sole_writer
from cig_robot.saved.interface import Interface
from cig_robot.saved.run import FORMAT, PathLike, SavedRun
from cig_robot.settings import Settings, to_toml


class Run(SavedRun):
    """A run folder."""

    def __init__(self, path: PathLike) -> None:
        super().__init__(path)
        self._lock_path = self.path / ".lock"

    @classmethod
    def fresh(cls, settings: Settings) -> "Run":
        """A new folder under ./runs, named after the settings."""
        name = f"{settings.env_name}_{settings.bonus}_seed{settings.seed}"
        stem = re.sub(r"[^\w.-]+", "-", name).strip("-.")
        for attempt in itertools.count(1):
            path = Path("runs", stem if attempt == 1 else f"{stem}_{attempt}")
            with contextlib.suppress(FileExistsError):
                path.mkdir(parents=True)
                break
        return cls(path)

    def check_unused(self) -> None:
        if self.config_path.exists():
            raise InputError(f"{self.path} already holds a run. Use --resume, or choose another --out.")
        # A run that was killed before it had written its settings leaves these.
        litter = {self._lock_path, partial_of(self.config_path)}
        if self.path.exists() and (not self.path.is_dir() or set(self.path.iterdir()) - litter):
            raise InputError(f"{self.path} is not an empty folder. Choose another --out.")

    def locked(self) -> contextlib.AbstractContextManager[None]:
        return sole_writer(self._lock_path)

    def write_settings(self, settings: Settings) -> None:
        _write(self.config_path, to_toml(settings).encode())

    def write_interface(self, interface: Interface) -> None:
        _write(self.interface_path, tomli_w.dumps({"format": FORMAT, **interface.to_table()}).encode())

    def write(
        self,
        checkpoint: dict[str, Any],
        policy: dict[str, Tensor],
        best_policy: dict[str, Tensor] | None,
        summary: dict[str, Any],
    ) -> None:
        # Given the file itself, torch would hide a full disk behind an error of its own.
        torch.save({"format": FORMAT, **checkpoint}, memory := io.BytesIO())
        _write(self.checkpoint_path, memory.getbuffer())
        for path, weights in ((self.policy_path, policy), (self.best_policy_path, best_policy)):
            if weights is not None:
                _write(path, safetensors.torch.save(weights, metadata={"cig_robot_format": str(FORMAT)}))
        _write(self.summary_path, json.dumps({"format": FORMAT, **summary}, indent=2).encode() + b"\n")


def _write(path: Path, content: bytes | memoryview) -> None:
    with replacing(path) as file:
        file.write(content)
