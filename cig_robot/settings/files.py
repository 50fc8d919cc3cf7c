"""Settings to TOML and back."""

import dataclasses
import os
import sys
import tomllib
from importlib.machinery import all_suffixes
from pathlib import Path
from typing import Any

import tomli_w

from cig_robot.errors import InputError
from cig_robot.settings.run import MACHINE_SETTINGS, Settings

CONFIG_NAME = "config.toml"


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def read_settings(path: Path | str, init_from: str | None = None) -> Settings:
    """The starting settings, changed by what the file names."""
    table = read_toml(Path(path))
    source = table.get("init_from") if init_from is None else init_from
    return _changed_by_file(starting_settings(source if isinstance(source, str) else None), table, path)


def starting_settings(init_from: str | None) -> Settings:
    """The defaults, or the settings of the run to start from, made ready to learn its task."""
    defaults = Settings()
    if not init_from:
        return defaults
    own = {name: getattr(defaults, name) for name in ("explore_only", "steps", *MACHINE_SETTINGS)}
    return read_run_settings(Path(init_from).expanduser()).changed({**own, "init_from": init_from})


def read_run_settings(folder: Path) -> Settings:
    path = folder / CONFIG_NAME
    if not path.is_file():
        raise InputError(f"{folder} is not a run folder: it has no {CONFIG_NAME}.")
    settings = _changed_by_file(Settings(), read_toml(path), path)
    for name in (settings.env, settings.task):
        module = name.rpartition(":")[0]
        if module and _could_import_from(folder, module):
            raise InputError(
                f"{path} names the module '{module}', which lies inside the run folder, and a run's files "
                "are never executed.\nIf you trust it, install it or move it elsewhere."
            )
    return settings


def _changed_by_file(settings: Settings, table: dict[str, Any], path: Path | str) -> Settings:
    try:
        return settings.changed(table)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _could_import_from(folder: Path, module: str) -> bool:
    """Judged from paths alone, since asking importlib would run the module's parent packages."""
    parts = module.split(".")
    candidates = (
        Path(root, *parts[:depth], parts[depth] + ending)
        for root in (*sys.path, os.curdir)
        for depth in range(len(parts))
        for ending in (f"{start}{suffix}" for start in ("", "/__init__") for suffix in all_suffixes())
    )
    return any(
        path.is_file() and path.parent.resolve().is_relative_to(folder.resolve()) for path in candidates
    )


def to_toml(settings: Settings) -> str:
    try:
        return tomli_w.dumps(dataclasses.asdict(settings))
    except TypeError as error:
        raise InputError(
            f"A keyword argument cannot be saved with the run ({error}). "
            "Pass a function that makes the environment instead."
        ) from None
