"""Which runs are the same run."""

import dataclasses
import hashlib
import json
from typing import Any

from cig_robot.settings import MACHINE_SETTINGS, Settings
from cig_robot.settings.checked import Checked
from cig_robot.settings.run import BONUS_TABLES


def fingerprint(settings: Settings) -> str:
    """A short name for the settings that affect a run, defaults included."""
    table = _in_effect(settings)
    unused = {*MACHINE_SETTINGS, *BONUS_TABLES.values()} - {BONUS_TABLES[settings.bonus]}
    if settings.bonus_settings is None:
        unused |= {"scale", "half_life"}
    if settings.noise == "none":
        unused.add("noise_kwargs")
    if not settings.epsilon:
        table["policy"].pop("epsilon", None)
    used = {name: value for name, value in table.items() if name not in unused}
    return hashlib.sha256(json.dumps(used, sort_keys=True, default=str).encode()).hexdigest()[:12]


def _in_effect(settings: Checked) -> dict[str, Any]:
    """Settings that are off or empty are left out, so that a release may add one and keep old records."""
    values = {entry.name: getattr(settings, entry.name) for entry in dataclasses.fields(settings)}
    values |= {name: _in_effect(value) for name, value in values.items() if isinstance(value, Checked)}
    return {name: value for name, value in values.items() if value}
