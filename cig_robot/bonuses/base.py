"""The interface of every bonus, and the work that they share: input, statistics and reward units."""

import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, ClassVar, Generic, NamedTuple, ParamSpec, Self, TypeVar

import torch
from torch import Tensor, nn

from cig_robot.bonuses.view import Encoder, View
from cig_robot.errors import InputError
from cig_robot.models import ranks
from cig_robot.models.randomness import Randomness
from cig_robot.models.statistics import Normaliser, ReturnSize, usable_rows
from cig_robot.settings.bonus import ScaleSettings
from cig_robot.settings.checked import Checked
from cig_robot.settings.selectors import Select
from cig_robot.spaces import ObservationColumns, SpaceLike, action_columns, as_tensor

SettingsT = TypeVar("SettingsT", bound=Checked)
P = ParamSpec("P")
R = TypeVar("R")

# Rewards are sized for a learner with this discount.
GAMMA = 0.99
# Raw rewards shrink as a model learns, so their unit follows only the latest rows.
UNIT_MEMORY = 2048
# No single step pays more than this many typical steps.
MAX_STEP_REWARD = 30


class Transitions(NamedTuple):
    """Raw columns of the view, `[steps, worlds, ...]`. Rows that are not valid hold zeros."""

    obs: Tensor
    action: Tensor
    next_obs: Tensor
    done: Tensor
    valid: Tensor
    q_variance: Tensor


def _in_plain_mode(method: Callable[P, R]) -> Callable[P, R]:
    """Leave the caller's `inference_mode`, whose tensors could not learn later, and its autocast."""

    @functools.wraps(method)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        with (
            torch.inference_mode(False),
            torch.no_grad(),
            torch.autocast("cpu", enabled=False),
            torch.autocast("cuda", enabled=False) if torch.is_autocast_enabled("cuda") else nullcontext(),
        ):
            return method(*args, **kwargs)

    return call


class Bonus(nn.Module, ABC, Generic[SettingsT]):
    """An exploration reward: `score` it, `observe` what happened, and `update` to learn.

    The spaces are a single environment's, or plain shapes. Keywords change single settings.

    `select` names the part of the observation to be curious about: keys, paths, indices, slices, or
    any of `observation_names`. `encoder` takes a batch of observations to features, in place of the
    built-in ones. It is never trained; a module is copied, and saved with the bonus.

    Rewards are scaled so that their discounted return is about `scale`, for every bonus and
    environment. They change only with `update` and with the memory of the episode so far, so a
    rollout scores the same whole or step by step.

    Once `torch.distributed` is initialised, the copies on all ranks learn as one. Every rank must then
    make the bonus, and `observe` and `update` it at the same points, with batches of the same shape.
    """

    default_settings: ClassVar[Checked]
    # Whether what is not selected stays in view, since the selected part is predicted from it.
    needs_context: ClassVar[bool] = False
    settings: SettingsT
    unit: Tensor
    decay: Tensor
    rows_seen: Tensor
    rows_learnt: Tensor
    rows_dropped: Tensor

    @_in_plain_mode
    def __init__(
        self,
        observation_space: SpaceLike,
        action_space: SpaceLike,
        device: torch.device | str = "cpu",
        *,
        scale: float = ScaleSettings.scale,
        half_life: int = ScaleSettings.half_life,
        settings: SettingsT | None = None,
        select: Select | None = None,
        observation_names: Sequence[str] | None = None,
        encoder: Encoder | None = None,
        **changes: Any,
    ) -> None:
        super().__init__()
        self.settings = (settings or self.default_settings).changed(changes)  # type: ignore[assignment]
        self.schedule = ScaleSettings(scale=scale, half_life=half_life)
        self.device = torch.device(device)
        columns = ObservationColumns(observation_space, self.device)
        self.observations = View(columns, select, observation_names, encoder, context=self.needs_context)
        self.actions = action_columns(action_space, self.device)
        self.random = Randomness(self.device)
        self.normalise_obs = Normaliser(self.observations.size)
        self.normalise_action = Normaliser(self.actions.size)
        self.return_size = ReturnSize(GAMMA)
        self.register_buffer("unit", torch.tensor(1 / (1 - GAMMA)))
        self.register_buffer("decay", torch.ones(()))
        for counter in ("rows_seen", "rows_learnt", "rows_dropped"):
            self.register_buffer(counter, torch.zeros((), dtype=torch.int64))
        self._build()
        self.to(self.device)
        ranks.copy_first_([*self.parameters(), *self.buffers()])

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Every `to` and cast comes here. Random streams cannot move, and statistics need float64."""
        probe = torch.zeros((), dtype=torch.float64, device=self.device)
        moved = fn(probe)
        if (moved.device, moved.dtype) != (probe.device, probe.dtype):
            raise InputError(
                "A bonus cannot be moved or cast. Make it with device=, and load_state_dict into it."
            )
        return super()._apply(fn, recurse)

    @classmethod
    def load(cls, run: str | os.PathLike[str], device: torch.device | str = "cpu") -> Self:
        """The bonus that the run in this folder trained, with its settings and statistics."""
        from cig_robot.bonuses.saved import load_bonus  # It imports every bonus, and so this module.

        return load_bonus(cls, run, device)

    @property
    def needs_episodes(self) -> bool:
        """Whether rewards mean nothing without the order of steps."""
        return False

    @property
    def plans_ahead(self) -> bool:
        """Whether a step's reward already tells where it leads, so that a short discount serves best."""
        return False

    @property
    def pays_late(self) -> bool:
        """Whether the reward comes long after the steps that earn it, so that a long discount serves best."""
        return False

    def fresh_rows(self) -> Tensor:
        """How many valid rows have been observed since the last update, on all ranks."""
        return self.rows_seen - self.rows_learnt

    @abstractmethod
    def _build(self) -> None:
        """Make the networks and memories, on the CPU."""

    @abstractmethod
    def _raw_reward(self, batch: Transitions, remember: bool, ordered: bool) -> Tensor:
        """`[steps, worlds]` rewards of 0 or more, in any unit. Only `remember` may change state.

        Unless `ordered`, the rows are a shuffled batch and episode memory does not apply.
        """

    @abstractmethod
    def _learn(self) -> dict[str, Tensor]:
        """Take in what was remembered since the last call, and return figures to log."""

    @_in_plain_mode
    def score(
        self,
        obs: Any,
        action: Any,
        next_obs: Any,
        done: Any = None,
        valid: Any = None,
        q_variance: Any = None,
    ) -> Tensor:
        """Rewards for `[T, N, ...]` transitions, as `[T, N]`. Changes no state.

        Inputs are tensors or NumPy arrays, or dicts of them, as the environment gave or took them.
        `done` is terminated or truncated, and `next_obs` is then the true last observation. With
        `done=None`, the input may be a shuffled `[B, ...]` batch. A row that is not `valid`, or not
        finite, scores 0. `q_variance` is the variance of Q under the policy, if the trainer has it.
        """
        return self._rewards(obs, action, next_obs, done, valid, q_variance, remember=False)

    @_in_plain_mode
    def observe(
        self,
        obs: Any,
        action: Any,
        next_obs: Any,
        done: Any = None,
        valid: Any = None,
        q_variance: Any = None,
    ) -> Tensor:
        """Remember the transitions. Returns what `score` would have, so one call can do both."""
        return self._rewards(obs, action, next_obs, done, valid, q_variance, remember=True)

    @_in_plain_mode
    def update(self) -> dict[str, Tensor]:
        """Learn from what was observed, and return figures to log, each a 0-d tensor."""
        self.normalise_obs.refresh()
        self.normalise_action.refresh()
        size = self.return_size()
        self.unit.copy_(torch.where(size > 0, size, self.unit))
        self.return_size.fade(torch.exp(-self.fresh_rows() / UNIT_MEMORY))
        if self.schedule.half_life:
            self.decay.copy_(0.5 ** (self.rows_seen / self.schedule.half_life))
        figures = self._learn()
        self.rows_learnt.copy_(self.rows_seen)
        return {
            **figures,
            "raw_reward": self.unit * (1 - GAMMA),
            "scale": self.schedule.scale * self.decay,
            "rows_dropped": self.rows_dropped.clone(),
        }

    def _rewards(
        self, obs: Any, action: Any, next_obs: Any, done: Any, valid: Any, q_variance: Any, remember: bool
    ) -> Tensor:
        ordered = done is not None
        if self.needs_episodes and not ordered:
            raise InputError(f"{type(self).__name__} rewards steps within an episode, so it needs `done`.")
        columns = [
            self.observations.encode(obs),
            self.actions.encode(action),
            self.observations.encode(next_obs),
        ]
        shape = columns[0].shape[:-1]
        if len(shape) != 2 and (ordered or len(shape) != 1):
            raise InputError(
                f"The observations' batch has shape {tuple(shape)}. "
                "It must be [steps, environments], or [rows] with done=None."
            )
        done = self._flags("done", done, shape, torch.bool, default=True)
        offered = self._flags("valid", valid, shape, torch.bool, default=True)
        q_variance = self._flags("q_variance", q_variance, shape, torch.float32, default=0)
        _check_shape("action", columns[1].shape[:-1], shape)
        _check_shape("next_obs", columns[2].shape[:-1], shape)
        if shape.numel() == 0:
            return torch.zeros(shape, device=self.device)

        valid = offered & usable_rows(*columns, q_variance[..., None])
        kept = valid[..., None]
        fields = [*(part.nan_to_num(0, 0, 0).mul_(kept) for part in columns), done, valid]
        fields.append(torch.where(valid, q_variance, 0))
        batch = Transitions(*(part if len(shape) == 2 else part[None] for part in fields))
        raw = torch.where(batch.valid, self._raw_reward(batch, remember, ordered), 0)
        if remember:
            self.normalise_obs.add(batch.next_obs, batch.valid)
            self.normalise_action.add(batch.action, batch.valid)
            self.return_size.add(raw, batch.valid)
            self.rows_seen += ranks.sum_(valid.sum())
            self.rows_dropped += ranks.sum_((offered & ~valid).sum())
        reward = (raw / self.unit).clamp_(max=MAX_STEP_REWARD * (1 - GAMMA))
        return reward.mul_(self.schedule.scale * self.decay).reshape(shape)

    def _flags(self, name: str, value: Any, shape: torch.Size, dtype: torch.dtype, default: float) -> Tensor:
        """One value for each row."""
        if value is None:
            return torch.full(shape, default, dtype=dtype, device=self.device)
        tensor = as_tensor(value).to(self.device, dtype)
        _check_shape(name, tensor.shape, shape)
        return tensor


def _check_shape(name: str, found: torch.Size, wanted: torch.Size) -> None:
    if found != wanted:
        raise InputError(
            f"The batch of `{name}` has shape {tuple(found)}, but that of `obs` is {tuple(wanted)}."
        )
