"""Many runs, their statistics, and plots."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cig_robot.study.api import report_study as report_study
    from cig_robot.study.api import run_study as run_study
    from cig_robot.study.plot import plot_runs as plot_runs

# Loaded on first use, so that a study's workers hold neither matplotlib nor SciPy's statistics.
_HOMES = {"plot_runs": "plot", "report_study": "api", "run_study": "api"}
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
