"""What every bonus promises, whatever its method."""

import copy
import io

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from torch.testing import assert_close

from cig_robot.bonuses import BONUSES
from cig_robot.bonuses.base import GAMMA, MAX_STEP_REWARD
from cig_robot.errors import InputError
from cig_robot.settings import Settings

OBSERVATIONS = spaces.Box(-np.inf, np.inf, (6,))
ACTIONS = spaces.Box(-1, 1, (2,))
NESTED = spaces.Dict(
    arm=spaces.Box(-1, 1, (2, 3), np.float64),
    goal=spaces.Dict(door=spaces.Discrete(3, start=1), image=spaces.Box(0, 255, (2, 2), np.uint8)),
    pair=spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3])]),
)
# Stores this small fill and wrap within a test.
SMALL = {
    "places": 128,
    "hidden": (32, 32),
    "batch_size": 64,
    "replay_size": 300,
    "past_size": 200,
    "latest_size": 100,
}


VARIANTS = {name: {"bonus": name} for name in BONUSES} | {"trail": {"cig": {"trail": 0.5}}}


@pytest.fixture(params=VARIANTS)
def make(request):
    chosen = Settings().changed(VARIANTS[request.param])
    defaults = chosen.bonus_settings
    settings = defaults.changed({name: value for name, value in SMALL.items() if hasattr(defaults, name)})

    def build(observations=OBSERVATIONS, actions=ACTIONS, **keywords):
        return BONUSES[chosen.bonus](observations, actions, settings=settings, **keywords)

    return build


@pytest.fixture
def twins(make):
    """Makes a bonus for each dict of keywords, all from one seed."""

    def build(*keywords):
        bonuses = []
        for entry in keywords or ({}, {}):
            torch.manual_seed(1)
            bonuses.append(make(**entry))
        return bonuses

    return build


@pytest.fixture
def bonus(make, teach):
    return teach(make(), updates=2)


def assert_identical(found, expected):
    assert_close(found, expected, rtol=0, atol=0)


def assert_same_future(first, second, rollout):
    for _ in range(3):
        data = rollout()
        assert_identical(first.observe(*data), second.observe(*data))
        assert_identical(first.update(), second.update())
    assert_identical(first.state_dict(), second.state_dict())


def assert_pays(reward, shape=(16, 8)):
    assert reward.shape == shape
    assert reward.dtype == torch.float32
    assert not reward.requires_grad
    assert reward.isfinite().all()
    assert reward.min() >= 0
    assert reward.max() > reward.min()


def weights(bonus):
    return {name: value.detach().clone() for name, value in bonus.named_parameters() if value.requires_grad}


def test_pays_before_and_after_learning(make, rollout):
    bonus = make()
    assert_pays(bonus.observe(*rollout()))
    figures = bonus.update()
    assert_pays(bonus.score(*rollout()))
    assert all(figure.ndim == 0 and figure.isfinite() for figure in figures.values())


def test_scoring_changes_nothing(bonus, rollout):
    data = rollout()
    inputs, state = copy.deepcopy((data, bonus.state_dict()))
    first = bonus.score(*data)
    assert_identical(bonus.score(*data), first)
    assert_identical(bonus.state_dict(), state)
    assert_identical(bonus.observe(*data), first)
    assert_identical(data, inputs)


def test_step_by_step_is_the_same_as_a_whole_rollout(bonus, rollout):
    data = rollout()
    whole = bonus.score(*data)
    steps = [bonus.observe(*(part[step : step + 1] for part in data)) for step in range(len(whole))]
    assert_close(torch.cat(steps), whole, rtol=1e-3, atol=1e-7)


def test_every_weight_of_every_member_learns_from_four_rows(make, rollout):
    bonus = make()
    before = weights(bonus)
    bonus.observe(*rollout(steps=4, worlds=1))
    bonus.update()
    for name, after in weights(bonus).items():
        members = len(after) if after.ndim == 3 else 1
        assert (after != before[name]).reshape(members, -1).any(1).all(), name


@pytest.mark.parametrize("rows", [1, 65])
def test_a_lone_row_leaves_it_sound(make, rollout, rows):
    bonus = make()
    bonus.observe(*rollout(steps=rows, worlds=1))
    bonus.update()
    assert all(value.isfinite().all() for value in weights(bonus).values())
    assert_pays(bonus.score(*rollout()))


def test_a_constant_channel_may_start_to_move(make, rollout, teach):
    def resting():
        obs, action, next_obs, done = rollout()
        obs[..., 5] = next_obs[..., 5] = 0.02
        return obs, action, next_obs, done

    bonus = teach(make(scale=1), updates=3, source=resting)
    reward = bonus.observe(*rollout())
    assert reward.min() >= 0
    assert reward.max() <= MAX_STEP_REWARD * (1 - GAMMA) * 1.001
    bonus.update()
    assert_pays(bonus.score(*rollout()))


@pytest.mark.parametrize(("field", "value"), [(0, np.nan), (1, np.nan), (2, np.nan), (2, np.inf)])
def test_one_bad_row_is_left_out_and_counted(bonus, rollout, field, value):
    data = rollout(steps=10, worlds=100)
    data[field][3, 7, 0] = value
    assert bonus.observe(*data)[3, 7] == 0
    assert bonus.update()["rows_dropped"] == 1
    assert_pays(bonus.score(*rollout()))


@pytest.mark.parametrize("garbage", [1e30, np.nan])
def test_invalid_rows_score_nothing_whatever_they_hold(twins, rollout, garbage):
    clean, dirty = twins()
    *columns, done = rollout()
    valid = torch.rand(done.shape) < 0.7
    spoilt = [torch.where(valid[..., None], part, garbage) for part in columns]
    reward = dirty.observe(*spoilt, done, valid)
    assert (reward[~valid] == 0).all()
    assert_identical(reward, clean.observe(*columns, done, valid))
    assert_same_future(clean, dirty, rollout)


def test_invalid_rows_teach_nothing(bonus, rollout):
    probe = rollout()
    before = bonus.score(*probe)
    never = torch.zeros(16, 8, dtype=torch.bool)
    bonus.observe(*rollout(centre=3)[:3], done=never, valid=never)
    assert bonus.update()["rows_dropped"] == 0
    assert_close(bonus.score(*probe), before, rtol=1e-4, atol=0)


def test_an_update_with_nothing_observed_changes_no_reward(make, rollout):
    bonus, probe = make(), rollout()
    before = bonus.score(*probe)
    assert all(figure.isfinite() for figure in bonus.update().values())
    assert_close(bonus.score(*probe), before, rtol=1e-4, atol=0)


@pytest.mark.parametrize(
    "actions",
    [
        spaces.Box(0, 10, (2, 3)),
        spaces.Box(-np.inf, np.inf, (1,)),
        spaces.Discrete(4, start=-1),
        spaces.MultiDiscrete([[2, 3], [4, 2]]),
        spaces.MultiBinary(3),
    ],
    ids=["box", "unbounded", "discrete", "multi-discrete", "multi-binary"],
)
def test_nested_observations_and_every_action_space(make, teach, actions):
    step = spaces.Tuple([NESTED, actions, NESTED])
    batches = batch_space(batch_space(step, 4), 3)
    batches.seed(0)

    def sampled():
        return *batches.sample(), np.zeros((3, 4), bool)

    bonus = teach(make(NESTED, actions), source=sampled)
    assert_pays(bonus.score(*sampled()), (3, 4))


def test_plain_shapes_stand_in_for_spaces(make, teach, rollout):
    assert_pays(teach(make(6, (2,))).score(*rollout()))


def test_numpy_input_is_the_same_as_tensors(bonus, rollout):
    data = rollout()
    assert_identical(bonus.score(*(part.double().numpy() for part in data)), bonus.score(*data))


def test_a_shuffled_batch_is_scored_row_by_row_or_refused(bonus, rollout):
    rows = [part.flatten(0, 1) for part in rollout()[:3]]
    if bonus.needs_episodes:
        with pytest.raises(InputError, match="needs `done`"):
            bonus.score(*rows)
        return
    reward, order = bonus.score(*rows), torch.randperm(128)
    assert_pays(reward, (128,))
    assert_close(bonus.score(*(part[order] for part in rows)), reward[order], rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("pending", [False, True], ids=["after an update", "before an update"])
def test_a_loaded_copy_continues_exactly(bonus, make, rollout, pending):
    if pending:
        bonus.observe(*rollout())
    file = io.BytesIO()
    torch.save(bonus.state_dict(), file)
    file.seek(0)
    loaded = make()
    loaded.load_state_dict(torch.load(file, weights_only=True))
    assert_same_future(bonus, loaded, rollout)


def test_the_global_generator_gives_the_seed_and_is_then_left_alone(twins, make, rollout):
    first, second = twins()
    data = rollout()
    assert not torch.equal(make().score(*data), first.score(*data))
    assert_same_future(first, second, rollout)
    state = torch.get_rng_state()
    first.observe(*data)
    first.update()
    assert_identical(torch.get_rng_state(), state)


def test_inference_mode_makes_no_difference(twins, rollout):
    inside, outside = twins()
    data = rollout()
    with torch.inference_mode():
        reward = inside.observe(*(part.clone() for part in data))
        inside.update()
    assert_identical(reward, outside.observe(*data))
    outside.update()
    assert_same_future(inside, outside, rollout)


def test_it_sees_the_action_that_the_environment_took(twins, rollout):
    wild, clipped = twins()
    obs, action, next_obs, done = rollout()
    expected = clipped.observe(obs, (5 * action).clamp(-1, 1), next_obs, done)
    assert_identical(wild.observe(obs, 5 * action, next_obs, done), expected)
    assert_same_future(wild, clipped, rollout)


def test_nothing_is_read_back_from_the_device(make, rollout, card):
    bonus = make(device="cuda")
    card.waits.clear()
    assert bonus.observe(*(part.to("cuda") for part in rollout())).is_cuda
    bonus.update()
    assert not card.waits


@pytest.mark.parametrize("size", [0.01, 100])
def test_the_discounted_return_settles_near_scale_in_any_units(make, rollout, teach, size):
    def resized():
        obs, action, next_obs, done = rollout(steps=64, worlds=64)
        return obs * size, action, next_obs * size, done

    # Learning is slowed, so that the raw reward holds still while its unit catches up.
    slow = {"passes": 0.01, "learning_rate": 1e-6} if hasattr(make().settings, "passes") else {}
    bonus = teach(make(scale=2, **slow), updates=20, source=resized)
    assert float(bonus.score(*resized()).mean()) / (1 - GAMMA) == pytest.approx(2, rel=0.3)


def test_scale_and_half_life_only_multiply_the_reward(twins, rollout):
    plain, *others = twins({"scale": 1}, {"scale": 3}, {"scale": 0}, {"scale": 1, "half_life": 64})
    seen, probe = rollout(), rollout()
    for bonus in (plain, *others):
        bonus.observe(*seen)
        bonus.update()
    # 128 rows are two half-lives.
    for bonus, factor in zip(others, [3, 0, 0.25], strict=True):
        assert_close(bonus.score(*probe), factor * plain.score(*probe), rtol=1e-5, atol=0)


def test_errors_name_their_cause(make, rollout):
    bonus = make()
    obs, action, next_obs, done = rollout()
    for call, message in [
        (lambda: bonus.score(obs[..., :5], action, next_obs, done), r"should end in \(6,\)"),
        (lambda: bonus.score(obs, action[:3], next_obs, done), "`action` has shape"),
        (lambda: bonus.score(obs, action, next_obs[:, :2], done), "`next_obs` has shape"),
        (lambda: bonus.score(obs, action, next_obs, done.T), "`done` has shape"),
        (lambda: bonus.observe(obs[0], action[0], next_obs[0], done[0]), r"\[steps, environments\]"),
        (lambda: make({"arm": 6}).score({"leg": obs}, action, {"leg": obs}, done), r"\['arm'\] is missing"),
        (lambda: make(hiden=(8,)), "Did you mean 'hidden'"),
        (lambda: make(scale=-1), "'scale' must be at least 0"),
        (lambda: make(actions=spaces.Text(4)), "Text space"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
