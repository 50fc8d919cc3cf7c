"""Settings to TOML and back."""

import dataclasses
import tomllib
from pathlib import Path
from typing import Any

import tomli_w

from cig_robot.errors import InputError
from cig_robot.settings.run import Settings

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


def read_settings(path: Path | str) -> Settings:
    """The defaults, changed by what the file names."""
    table = read_toml(Path(path))
    try:
        return Settings().changed(table)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_run_settings(folder: Path) -> Settings:
    if not (folder / CONFIG_NAME).is_file():
        raise InputError(f"{folder} is not a run folder: it has no {CONFIG_NAME}.")
    return read_settings(folder / CONFIG_NAME)


def to_toml(settings: Settings) -> str:
    try:
        return tomli_w.dumps(dataclasses.asdict(settings))
    except TypeError as error:
        raise InputError(
            f"A keyword argument cannot be saved with the run ({error}). "
            "Pass a function that makes the environment instead."
        ) from None
