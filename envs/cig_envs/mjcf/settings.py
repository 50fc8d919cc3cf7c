"""The settings of a user's scene, checked."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from cig_envs.checks import interval, positive, whole_number

MAX_ACTION_DELAY = 100

Factors = float | Sequence[float] | None


@dataclass(frozen=True, kw_only=True)
class SceneSettings:
    """docs/own-robot.md explains each."""

    control_rate: float | None = None
    max_episode_steps: int = 200
    actions: str = "relative"
    sweep_seconds: float = 1.0
    keyframe: str | bool = True
    masses: Factors = None
    friction: Factors = None
    gains: Factors = None
    action_delay: int | Sequence[int] = 0
    camera: str | None = None
    engine: str = "auto"

    def __post_init__(self) -> None:
        if self.control_rate is not None:
            positive("control_rate", self.control_rate)
        positive("sweep_seconds", self.sweep_seconds)
        if self.actions not in ("relative", "absolute"):
            raise ValueError(f"actions must be relative or absolute, not {self.actions!r}")

    @property
    def factor_ranges(self) -> dict[str, tuple[float, float]]:
        given = {"masses": self.masses, "friction": self.friction, "gains": self.gains}
        return {kind: interval(kind, value, positive) for kind, value in given.items() if value is not None}

    @property
    def delays(self) -> tuple[int, int]:
        return interval(
            "action_delay", self.action_delay, lambda name, end: whole_number(name, end, 0, MAX_ACTION_DELAY)
        )


SETTING_NAMES = tuple(field.name for field in dataclasses.fields(SceneSettings))
