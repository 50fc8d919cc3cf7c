"""Evaluate a run as it trains, and keep its best policy."""

import contextlib
import functools
import logging
import random
import uuid
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cig_envs.contract import BatchedEnv
from cig_robot.errors import InputError
from cig_robot.models.actor_critic import Policy
from cig_robot.runs.evaluation import interface_of, play
from cig_robot.runs.policy import blank_policy
from cig_robot.settings import Settings
from cig_robot.training.evaluation import action_noise, open_played_env
from cig_robot.training.setup import EnvMaker, thread_limit

log = logging.getLogger(__name__)


class PeriodicEvaluation(contextlib.ExitStack):
    """Every `eval_every` updates, plays what `evaluate` would, and keeps the policy that did best."""

    def __init__(self, settings: Settings, maker: EnvMaker | None) -> None:
        super().__init__()
        self._settings, self._maker = settings, maker
        self._played: tuple[Policy, BatchedEnv] | None = None
        self._possible = True
        self._updates = 0
        self.best_policy: dict[str, Tensor] | None = None
        self.best_figures: dict[str, float] = {}

    def after_update(self, policy: Policy, steps: int, episodes_end: bool) -> dict[str, float]:
        """Figures to log, if it is time. Until training shows that `episodes_end`, it might never return."""
        self._updates += 1
        every = self._settings.eval_every
        if not (self._possible and episodes_end and every and self._updates % every == 0):
            return {}
        weights = {name: tensor.to("cpu", copy=True) for name, tensor in policy.state_dict().items()}
        try:
            with _global_streams_kept():
                figures = self._play(weights)
        except Exception as error:  # Some simulators allow one instance. That must not cost the run.
            log.warning("Training goes on without evaluation, which failed: %s", error)
            self._possible = False
            return {}
        # The later policy wins a tie.
        if self.best_policy is None or _merit(figures) >= _merit(self.best_figures):
            self.best_policy, self.best_figures = weights, {"steps": steps, **figures}
        return {f"eval/{name}": value for name, value in figures.items() if name != "episodes"}

    def _play(self, weights: dict[str, Tensor]) -> dict[str, float]:
        settings = self._settings
        if self._played is None:
            env = self.enter_context(open_played_env(settings, self._maker, settings.eval_episodes))
            self._played = blank_policy(settings, interface_of(env)), env
        policy, env = self._played
        policy.load_state_dict(weights)
        with thread_limit(1):
            return play(policy, env, settings.eval_episodes, settings.seed, action_noise(settings))

    def state_dict(self) -> dict[str, Any]:
        return {"updates": self._updates, "best_policy": self.best_policy, "best_figures": self.best_figures}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._updates = state["updates"]
        self.best_policy, self.best_figures = state["best_policy"], state["best_figures"]


def _merit(figures: dict[str, float]) -> tuple[float, float]:
    return figures.get("success_rate", 0), figures["episode_return"]


@contextlib.contextmanager
def _global_streams_kept() -> Iterator[None]:
    """An outside environment may draw from these, in training as in evaluation."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def refusing_repeats(maker: EnvMaker) -> EnvMaker:
    """Evaluation must not get the trainer's own environment from a function that has only one."""
    mark = uuid.uuid4()

    @functools.wraps(maker, updated=())
    def make(**kwargs: Any) -> Any:
        env = maker(**kwargs)
        if (base := getattr(env, "unwrapped", None)) is not None:
            if vars(base).get("_cig_robot_maker") == mark:
                raise InputError(
                    "The function returned the same environment twice. Make a new one at each call."
                )
            base._cig_robot_maker = mark
        return env

    return make
