"""Every setting of a training run."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from cig_robot.errors import InputError
from cig_robot.settings import baselines
from cig_robot.settings.bonus import ScaleSettings
from cig_robot.settings.checked import Checked, Positive, Range
from cig_robot.settings.cig import PAPER, CIGSettings
from cig_robot.settings.ppo import PolicySettings, PPOSettings
from cig_robot.settings.selectors import selectors

BonusName = Literal[
    "cig", "cig-paper", "none", "epsilon-greedy", "icm", "rnd", "vime", "re3", "disagreement", "e3b"
]

BONUS_TABLES = {name: name.replace("-", "_") for name in get_args(BonusName)}
# These say how a run is carried out, not what it measures.
MACHINE_SETTINGS = ("device", "workers", "threads", "checkpoint_seconds", "eval_every", "eval_episodes")


@dataclass(frozen=True, kw_only=True)
class Settings(ScaleSettings):
    env: str = "RoboManip-v2"
    """One of the six environments, or any Gymnasium id, such as FetchPush-v4 or module:Id-v0."""
    mjcf: str = ""
    """A MuJoCo scene to explore, in place of --env."""
    task: str = ""
    """An installed MjcfTask, as module:Name, in place of --env. With --mjcf, it runs in that scene."""
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    """Keyword arguments of the environment, such as task=lift television=true."""
    noise: Literal["none", "television", "remote", "sensors"] = "none"
    """Noise added to the environment's observations."""
    noise_kwargs: dict[str, Any] = field(default_factory=dict)
    """Keyword arguments of that noise."""
    bonus: BonusName = "cig"
    """The exploration method."""
    explore_only: bool = False
    """Hide the task's reward from the learner. It is still reported, and penalties still apply."""
    init_from: str = ""
    """A run folder whose policy, normaliser and bonus to start from. Its settings become the defaults."""
    steps: Annotated[int, Range(1, 10**13)] = 1_000_000
    """Environment steps in all. The run ends with the rollout that reaches them."""
    seed: Annotated[int, Range(0, 2**32 - 1)] = 0
    """Decides the layout, the weights and every random draw."""
    device: str = "auto"
    """auto, cpu, cuda or cuda:N."""
    num_envs: Annotated[int, Range(0, 2**20)] = 0
    """Environments that step together. 0 takes 128 of ours or of a scene (more on a GPU), else 64."""
    workers: Annotated[int, Range(0, 1024)] = 0
    """Processes that step an outside environment. 0 steps it in this one."""
    threads: Annotated[int, Range(0, 1024)] = 0
    """Threads for PyTorch, the kernels and the physics. 0 keeps PyTorch's number."""
    checkpoint_seconds: Positive = 120
    """Time between checkpoints."""
    eval_every: Annotated[int, Range(0)] = 50
    """Updates between the evaluations that find the best policy. 0 switches them off."""
    eval_episodes: Annotated[int, Range(1, 100_000)] = 16
    """Episodes in each of those evaluations."""
    select: tuple[str, ...] = ()
    """What the bonus is curious about: names such as 'cube*', keys, indices or slices. By default, all."""

    policy: PolicySettings = field(default_factory=PolicySettings)
    ppo: PPOSettings = field(default_factory=PPOSettings)
    cig: CIGSettings = field(default_factory=CIGSettings)
    cig_paper: CIGSettings = PAPER
    """CIG as the paper states it."""
    icm: baselines.ICMSettings = field(default_factory=baselines.ICMSettings)
    rnd: baselines.RNDSettings = field(default_factory=baselines.RNDSettings)
    vime: baselines.VIMESettings = field(default_factory=baselines.VIMESettings)
    re3: baselines.RE3Settings = field(default_factory=baselines.RE3Settings)
    disagreement: baselines.DisagreementSettings = field(default_factory=baselines.DisagreementSettings)
    e3b: baselines.E3BSettings = field(default_factory=baselines.E3BSettings)

    def __post_init__(self) -> None:
        if self.mjcf and isinstance(self.mjcf, str | os.PathLike):
            # Absolute, so that a run finds its scene from any folder. A linked file keeps its own place.
            path = Path(self.mjcf).expanduser()
            object.__setattr__(self, "mjcf", str(path.parent.resolve() / path.name))
        object.__setattr__(self, "select", selectors(self.select))
        super().__post_init__()
        if (self.mjcf or self.task) and self.env != Settings.env:
            raise InputError(f"--mjcf and --task take the place of --env. Leave out --env {self.env}.")

    @property
    def env_name(self) -> str:
        """The task's class, or else the scene's file without its ending, or else the environment's id."""
        return self.task.rpartition(":")[2] or Path(self.mjcf).stem or self.env

    @property
    def bonus_settings(self) -> Checked | None:
        """The chosen bonus's table, or None for a method that adds no reward."""
        return getattr(self, BONUS_TABLES[self.bonus], None)

    def idle_tables(self) -> list[str]:
        """Tables that were changed, though their bonus is not the chosen one."""
        defaults, others = Settings(), (table for name, table in BONUS_TABLES.items() if name != self.bonus)
        return [table for table in others if getattr(self, table, None) != getattr(defaults, table, None)]

    @property
    def epsilon(self) -> float:
        return self.policy.epsilon if self.bonus == "epsilon-greedy" else 0.0
