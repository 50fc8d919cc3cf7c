from types import SimpleNamespace

import gymnasium as gym
import pytest
import torch

from cig_robot.errors import InputError
from cig_robot.settings import Settings
from cig_robot.training.memory import check_memory
from cig_robot.training.trainer import Trainer


@pytest.fixture(autouse=True)
def _four_gibibytes(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=4 * 2**30))


def spaces_only(columns):
    return SimpleNamespace(
        num_envs=1,
        device=torch.device("cpu"),
        observation_space=gym.spaces.Box(-1, 1, (columns,)),
        action_space=gym.spaces.Discrete(2),
    )


@pytest.mark.parametrize(
    ("columns", "changes", "remedy"),
    [
        (8, {"policy": {"hidden": (4096,) * 9}}, "--policy.hidden"),
        (8, {"cig": {"hidden": (4096, 4096), "members": 16}}, "--cig settings"),
        (8, {"bonus": "rnd", "rnd": {"hidden": (4096,), "batch_size": 2**20}}, "--rnd settings"),
        (60_000, {}, "--cig.no-noise-filter"),
    ],
)
def test_what_cannot_fit_is_refused_before_it_is_made(columns, changes, remedy, monkeypatch):
    monkeypatch.delattr("cig_robot.training.trainer.Policy")
    with pytest.raises(InputError, match=remedy):
        Trainer(Settings().changed(changes), spaces_only(columns))


@pytest.mark.parametrize(
    ("changes", "remedy"),
    [
        ({"policy": {"hidden": (4096,) * 3}}, "--policy.hidden"),
        ({"policy": {"hidden": (4097,)}}, "'hidden' must be"),
        ({"cig": {"batch_size": 2**20}}, "--cig settings"),
        ({"cig": {"replay_size": 2**24}}, "--cig.replay-size"),
        ({"cig": {"replay_size": 2**24 + 1}}, "'replay_size' must be"),
        ({"cig": {"places": 65_536}}, "--cig.places"),
        ({"cig": {"places": 65_537}}, "'places' must be"),
        ({"ppo": {"minibatch_size": 2**24 + 1}}, "'minibatch_size' must be"),
        ({"bonus": "re3", "re3": {"past_size": 2**20}}, "--re3.past-size"),
        ({"bonus": "e3b", "e3b": {"features": 4096}}, "--e3b.features"),
    ],
    ids=str,
)
def test_an_oversized_run_leaves_no_folder(train, tmp_path, monkeypatch, changes, remedy):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=2**28))
    monkeypatch.delattr("cig_robot.training.trainer.Policy")
    with pytest.raises(InputError, match=remedy):
        train(**changes)
    assert not list(tmp_path.iterdir())


def test_the_remedy_for_the_noise_filter_is_enough():
    check_memory(Settings().changed({"cig": {"noise_filter": False}}), spaces_only(60_000))
