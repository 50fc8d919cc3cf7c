"""Curiosity as Information Gain: exploration for sparse-reward robot learning."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cig_envs import MjcfTask as MjcfTask
    from cig_robot import ops as ops
    from cig_robot.bonuses import CIG as CIG
    from cig_robot.bonuses import E3B as E3B
    from cig_robot.bonuses import ICM as ICM
    from cig_robot.bonuses import RE3 as RE3
    from cig_robot.bonuses import RND as RND
    from cig_robot.bonuses import VIME as VIME
    from cig_robot.bonuses import Bonus as Bonus
    from cig_robot.bonuses import Disagreement as Disagreement
    from cig_robot.runs.export import export_policy as export_policy
    from cig_robot.runs.folder import Run as Run
    from cig_robot.runs.policy import load_policy as load_policy
    from cig_robot.settings import Settings as Settings
    from cig_robot.training.api import train as train
    from cig_robot.training.evaluation import evaluate as evaluate

# Loaded on first use, so that nobody waits for a library that they do not need.
_HOMES = {
    **dict.fromkeys(("Bonus", "CIG", "Disagreement", "E3B", "ICM", "RE3", "RND", "VIME"), "bonuses"),
    "train": "training.api",
    "evaluate": "training.evaluation",
    "load_policy": "runs.policy",
    "export_policy": "runs.export",
    "Run": "runs.folder",
    "Settings": "settings",
}
__all__ = [*_HOMES, "MjcfTask", "ops"]


def __getattr__(name: str) -> Any:
    if name == "ops":
        return importlib.import_module(f"{__name__}.ops")
    if name == "MjcfTask":
        return importlib.import_module("cig_envs").MjcfTask
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
