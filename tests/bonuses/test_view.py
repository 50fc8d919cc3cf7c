"""`select`, images and a user's encoder, in every bonus."""

import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from torch.testing import assert_close

from cig_robot.bonuses import BONUSES, CIG, ICM, RND, VIME, Disagreement, view
from cig_robot.errors import InputError
from cig_robot.settings import Settings

SMALL = {
    "places": 64,
    "hidden": (32,),
    "batch_size": 64,
    "replay_size": 300,
    "past_size": 200,
    "latest_size": 99,
}
CAMERA = spaces.Box(0, 255, (28, 30, 3), np.uint8)


@pytest.fixture(params=BONUSES)
def make(request):
    defaults = Settings(bonus=request.param).bonus_settings
    settings = defaults.changed({name: value for name, value in SMALL.items() if hasattr(defaults, name)})
    return lambda space=6, **keywords: BONUSES[request.param](space, 2, settings=settings, **keywords)


@pytest.fixture
def filmed(rollout):
    """The world of `rollout`, with its first channel as the brightness of one corner of a picture."""

    def picture(obs):
        frames = torch.zeros(*obs.shape[:-1], *CAMERA.shape, dtype=torch.uint8)
        frames[..., -2:, -2:, :] = (obs[..., 0].sigmoid() * 255)[..., None, None, None]
        return {"camera": frames.numpy(), "joints": obs[..., 1:]}

    def film():
        obs, action, next_obs, done = rollout(steps=8, worlds=4)
        return picture(obs), action, picture(next_obs), done

    return film


def test_only_the_selected_outcome_counts(make, teach, rollout):
    bonus, (obs, action, next_obs, done) = teach(make(select=slice(0, 2)), updates=2), rollout()
    reward = bonus.score(obs, action, next_obs, done)
    assert_close(bonus.score(obs, action, next_obs + torch.tensor([0, 0, 3, 3, 3, 3]), done), reward)
    shift = torch.tensor([3, 3, 0, 0, 0, 0])
    assert not torch.allclose(bonus.score(obs + shift, action, next_obs + shift, done), reward)


def test_only_forward_models_look_at_the_rest(make, teach, rollout):
    bonus, (obs, action, next_obs, done) = teach(make(select=[0, 1])), rollout()
    moved = bonus.score(obs + torch.tensor([0, 0, 3, 3, 3, 3]), action, next_obs, done)
    looks = not torch.equal(moved, bonus.score(obs, action, next_obs, done))
    assert looks == isinstance(bonus, CIG | Disagreement | ICM | VIME)


def test_cig_does_not_count_disagreement_about_the_rest(teach, rollout):
    bonus, data = teach(CIG(6, 2, select=[0, 1], places=64)), rollout()
    reward = bonus.score(*data)
    mean_bias = bonus.ensemble.layers()[-1][1][0, 0, : bonus.observations.size]
    mean_bias[2:] += 5
    assert_close(bonus.score(*data), reward)
    mean_bias[0] += 5
    assert (bonus.score(*data) > reward).all()


def test_a_selected_category_keeps_all_its_columns():
    bonus = RND({"arm": 2, "door": spaces.Discrete(3), "tip": 1}, 2, select=[1, "door"])
    obs = {"arm": torch.tensor([5.0, 6]), "door": torch.tensor(2), "tip": torch.tensor([7.0])}
    assert bonus.observations.encode(obs).tolist() == [6, 0, 0, 1]


def test_images_are_held_as_frozen_features_and_saved(make, teach, filmed):
    space, data = {"camera": CAMERA, "joints": 5}, filmed()
    bonus, other = make(space, select="camera"), make(space, select="camera")
    features = bonus.observations.encode(data[0])
    assert features.shape[-1] <= view.IMAGE_FEATURES + 5
    reward = teach(bonus, source=filmed).score(*data)
    assert torch.equal(bonus.observations.encode(data[0]), features)
    assert reward.max() > reward.min() >= 0
    other.load_state_dict(bonus.state_dict())
    assert torch.equal(other.score(*data), reward)


def test_images_score_alike_in_pieces_and_in_an_empty_batch(filmed, monkeypatch):
    bonus, data = RND({"camera": CAMERA, "joints": 5}, 2), filmed()
    whole = bonus.score(*data)
    monkeypatch.setattr(view, "CHUNK_COLUMNS", 5 * 2525)
    assert_close(bonus.score(*data), whole)
    nothing = {key: part[:0] for key, part in data[0].items()}
    assert bonus.score(nothing, data[1][:0], nothing, data[3][:0]).shape == (0, 4)


def test_a_module_is_copied_frozen_and_saved(make, teach, rollout):
    def encoder():
        return nn.Sequential(nn.Linear(6, 4), nn.BatchNorm1d(4), nn.Dropout())

    own, data = encoder(), rollout()
    bonus, before = make(encoder=own).train(), copy.deepcopy(own.state_dict())
    reward = teach(bonus).score(*data)
    assert_close(bonus.observations.encoder.function.state_dict(), before, rtol=0, atol=0)
    assert own.training and own[0].weight.requires_grad
    other = make(encoder=encoder())
    other.load_state_dict(bonus.state_dict())
    assert torch.equal(other.score(*data), reward)


def test_a_function_sees_raw_rows_and_no_faulty_one():
    def encoder(obs):
        assert obs["arm"].isfinite().all()
        return np.stack([obs["arm"][:, 1], obs["door"]], 1)

    bonus = RND({"arm": 2, "door": spaces.Discrete(3, start=1)}, 1, encoder=encoder)
    obs = {"arm": np.array([[[0, 50], [np.nan, 0], [0, 0]]]), "door": np.array([[3, 1, 9]])}
    assert bonus.observations.encode(obs)[0, 0].tolist() == [50, 3]
    bonus.observe(obs, np.zeros((1, 3, 1)), obs, np.zeros((1, 3), bool))
    assert bonus.update()["rows_dropped"] == 2


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"select": "camera/0:100"}, r"part of the observation\['camera'\], which is an image"),
        ({"select": "camera", "encoder": nn.Flatten()}, "not both"),
        ({"encoder": nn.Flatten}, "an nn.Module or a function"),
        ({"encoder": lambda obs: obs["camera"]}, r"\(2, features\), not \(2, 28, 30, 3\)"),
        ({"encoder": lambda obs: obs}, "not dict"),
    ],
)
def test_mistakes_are_explained(keywords, message):
    with pytest.raises(InputError, match=message):
        RND({"camera": CAMERA}, 2, **keywords)
