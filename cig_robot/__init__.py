"""Curiosity as Information Gain: exploration for sparse-reward robot learning."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cig_robot import ops as ops
    from cig_robot.bonuses import CIG as CIG
    from cig_robot.bonuses import E3B as E3B
    from cig_robot.bonuses import ICM as ICM
    from cig_robot.bonuses import RE3 as RE3
    from cig_robot.bonuses import RND as RND
    from cig_robot.bonuses import VIME as VIME
    from cig_robot.bonuses import Bonus as Bonus
    from cig_robot.bonuses import Disagreement as Disagreement
    from cig_robot.runs.folder import Run as Run
    from cig_robot.settings import Settings as Settings
    from cig_robot.training.api import evaluate as evaluate
    from cig_robot.training.api import train as train

# Loaded on first use, so that nobody waits for a library that they do not need.
_HOMES = {
    **dict.fromkeys(("Bonus", "CIG", "Disagreement", "E3B", "ICM", "RE3", "RND", "VIME"), "bonuses"),
    **dict.fromkeys(("evaluate", "train"), "training.api"),
    "Run": "runs.folder",
    "Settings": "settings",
}
__all__ = [*_HOMES, "ops"]


def __getattr__(name: str) -> Any:
    if name == "ops":
        return importlib.import_module(f"{__name__}.ops")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
