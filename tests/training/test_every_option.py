"""Each setting of each table, changed alone. A new setting is tried without being listed here."""

import dataclasses
import typing

import pytest

from cig_robot.bonuses import BONUSES
from cig_robot.settings import Settings
from cig_robot.training.setup import open_env
from cig_robot.training.trainer import Trainer


def single_changes(table):
    for name, kind in typing.get_type_hints(type(table)).items():
        value = getattr(table, name)
        if dataclasses.is_dataclass(value):
            others = single_changes(value)
        elif typing.get_origin(kind) is typing.Literal:
            others = [choice for choice in typing.get_args(kind) if choice != value]
        elif kind is bool:
            others = [not value]
        elif kind is int:
            others = [value + 1]
        elif kind is float:
            others = [value / 2 or 0.5]
        else:
            others = [(7,)]
        yield from ({name: other} for other in others)


# The paper's table has the same settings as CIG's.
@pytest.mark.parametrize("table", ["policy", "ppo", *(name for name in BONUSES if name != "cig-paper")])
def test_each_option_trains_alone(tiny, table):
    base = Settings().changed(tiny | {"bonus": table if table in BONUSES else "epsilon-greedy"})
    for change in single_changes(getattr(base, table)):
        settings = base.changed({table: change})
        if change.keys() & {"continuous", "continuous_atlas_weight", "initial_std"}:
            settings = dataclasses.replace(settings, env="Pendulum-v1", env_kwargs={})
        with open_env(settings, None) as env:
            trainer = Trainer(settings, env)
            for _ in range(2):
                figures = trainer.iterate()
        # Figures that are not finite are left out.
        assert "ppo/value_loss" in figures, change
        assert all(weight.isfinite().all() for weight in trainer.ppo.parameters()), change
