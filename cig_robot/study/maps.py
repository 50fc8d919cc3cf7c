"""Where a run has been: its visit counts, as a map."""

import logging
from typing import Any, NamedTuple

import numpy as np

from cig_robot.errors import InputError
from cig_robot.runs.files import replacing
from cig_robot.runs.folder import Run
from cig_robot.training.setup import open_env

log = logging.getLogger(__name__)

_VISITS_NAME = "visits.npz"


class CoverageMap(NamedTuple):
    """Both are `[rows, columns]`."""

    visits: np.ndarray
    reachable: np.ndarray


def keep_visits(run: Run) -> None:
    """Copy the counts out of the checkpoint, so that the map can be drawn once that is deleted."""
    if (visits := _read_visits(run)) is not None:
        with replacing(run.path / _VISITS_NAME) as file:
            np.savez_compressed(file, visits=visits)


def read_map(run: Run) -> CoverageMap | None:
    """As of the last checkpoint. None before the first, or if the environment counts no visits."""
    visits = _read_visits(run)
    if visits is None:
        return None
    try:
        reachable = _reachable(run, visits.shape)
    except InputError as error:
        log.warning("The map of %s does not show which cells are out of reach. %s", run.path, error)
        reachable = np.ones(visits.shape, dtype=bool)
    layers = tuple(range(visits.ndim - 2))
    return CoverageMap((visits * reachable).sum(layers), np.asarray(reachable.any(layers)))


def _read_visits(run: Run) -> np.ndarray | None:
    if run.checkpoint_path.exists():
        return _find_visits(run.read_checkpoint()["trainer"]["env"])
    if (run.path / _VISITS_NAME).exists():
        with np.load(run.path / _VISITS_NAME) as arrays:
            return arrays["visits"]
    return None


def _find_visits(state: Any) -> np.ndarray | None:
    """Each wrapper nests the state of the environment that it wraps."""
    if not isinstance(state, dict):
        return None
    if "visits" in state:
        return state["visits"].numpy()
    return next((found for found in map(_find_visits, state.values()) if found is not None), None)


def _reachable(run: Run, shape: tuple[int, ...]) -> np.ndarray:
    settings = run.settings.changed({"device": "cpu", "workers": 0, "num_envs": 1, "noise": "none"})
    with open_env(settings, None) as env:
        env.reset(seed=settings.seed)
        if env.coverage is None or env.coverage.reachable.shape != shape:
            raise InputError("Its environment has changed since.")
        return env.coverage.reachable.numpy()
