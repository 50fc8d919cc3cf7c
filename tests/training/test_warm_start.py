import operator
import shutil

import gymnasium as gym
import numpy as np
import pytest
import torch

import cig_robot
from cig_robot.bonuses import BONUSES
from cig_robot.errors import InputError
from cig_robot.saved.run import SavedRun
from cig_robot.training.setup import open_env
from cig_robot.training.trainer import Trainer
from cig_robot.training.warm_start import warm_start


def assert_equal(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.fixture
def explored(tmp_path):
    short = {"num_envs": 2, "steps": 64, "ppo": {"rollout_steps": 16}, "device": "cpu", "progress": False}
    return cig_robot.train("Pendulum-v1", explore_only=True, seed=100, out=tmp_path / "explored", **short)


def test_the_policy_and_bonus_carry_over_and_the_rest_is_fresh(explored):
    settings = explored.settings.changed({"num_envs": 3, "seed": 101, "cig": {"learning_rate": 0.5}})
    with open_env(settings, None) as env:
        warm, cold = Trainer(settings, env), Trainer(settings, env)
        warm_start(warm, SavedRun(explored))
    obs, action = torch.randn(5, 3), torch.randn(5, 1)
    trained = cig_robot.load_policy(explored)
    assert_equal(warm.policy(obs), trained(obs))
    assert_equal(warm.policy.normaliser.state_dict(), trained.network.normaliser.state_dict())
    assert_equal(warm.bonus.score(obs, action, -obs), cig_robot.CIG.load(explored).score(obs, action, -obs))
    assert not torch.equal(warm.bonus.score(obs, action, -obs), cold.bonus.score(obs, action, -obs))

    for part in ("policy.distribution", "critic", "ppo.actor_optimiser", "bonus.optimiser", "bonus.random"):
        assert_equal(*(operator.attrgetter(part)(trainer).state_dict() for trainer in (warm, cold)))


class FixedGoal(gym.Env):
    action_space = gym.spaces.Box(-1, 1, (2,))

    def __init__(self, camera):
        entries = {"arm": gym.spaces.Box(-1, 1, (2,)), "goal": gym.spaces.Box(-9, 9, (2,))}
        pixels = {"camera": gym.spaces.Box(0, 255, (8, 8, 3), np.uint8)} if camera else {}
        self.observation_space = gym.spaces.Dict(entries | pixels, seed=0)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample() | {"goal": np.float32([0.3, -7.1])}, {}

    def step(self, action):
        return self.reset()[0], float(action[0]), False, False, {}


@pytest.mark.parametrize("camera", [False, True])
def test_a_value_that_never_varied_may_change_without_upsetting_the_policy(camera, tmp_path):
    small = {"num_envs": 2, "workers": 0, "bonus": "none", "device": "cpu", "eval_every": 0}
    source = cig_robot.train(lambda: FixedGoal(camera), steps=128, out=tmp_path, progress=False, **small)
    with open_env(source.settings, lambda: FixedGoal(camera)) as env:
        warm = Trainer(source.settings, env)
        warm_start(warm, SavedRun(source))
        obs = env.reset(seed=0)
    moved, trained = obs | {"goal": obs["goal"] + 0.1}, cig_robot.load_policy(source)
    assert (trained(moved) - trained(obs)).abs().max() > 0.01
    torch.testing.assert_close(warm.policy(moved), trained(obs), rtol=0, atol=1e-4)


@pytest.mark.parametrize("bonus", BONUSES)
def test_every_bonus_loads_alone_and_starts_a_run_with_more_worlds(train, tmp_path, bonus):
    source = train(bonus=bonus, steps=32)
    loaded = BONUSES[bonus].load(source)
    assert (loaded.settings, loaded.rows_seen) == (source.settings.bonus_settings, 32)
    saved = source.read_checkpoint()["bonus"]
    assert_equal(
        dict(loaded.named_parameters()), {name: saved[name] for name, _ in loaded.named_parameters()}
    )

    run = cig_robot.train(init_from=source, num_envs=5, steps=40, out=tmp_path / "next", progress=False)
    assert (run.summary["steps"], BONUSES[bonus].load(run).rows_seen) == (40, 72)


@pytest.mark.parametrize(("before", "after"), [(0, 0.1), (0.1, 0.1), (0.1, 0)])
def test_a_carried_bonus_may_gain_or_lose_its_trail(train, before, after):
    source = train("source", cig={"trail": before}, steps=32)
    run = train(init_from=source, cig={"trail": after}, num_envs=5, steps=40)
    bonus = cig_robot.CIG.load(run)
    assert (bonus.rows_seen, bonus.needs_episodes) == (72, bool(after))


def test_a_carried_bonus_may_lose_its_noise_filter(train):
    run = train(init_from=train("source", steps=32), cig={"noise_filter": False}, steps=32)
    bonus = cig_robot.CIG.load(run)
    assert (bonus.rows_seen, bonus.noise) == (64, None)


def test_another_bonus_starts_afresh(explored, tmp_path):
    run = cig_robot.train(init_from=explored, bonus="rnd", steps=32, out=tmp_path / "next", progress=False)
    assert cig_robot.RND.load(run).rows_seen == 32
    assert type(cig_robot.Bonus.load(run)) is cig_robot.RND
    with pytest.raises(InputError, match=r"Use RND\.load"):
        cig_robot.CIG.load(run)


def test_a_run_with_no_bonus_has_none_to_load(train):
    with pytest.raises(InputError, match="has no bonus"):
        cig_robot.CIG.load(train(bonus="none"))


def test_a_resumed_run_needs_its_source_only_until_its_first_checkpoint(train, assert_same_run):
    source = train("source", seed=100)
    whole, restarted = train("whole", init_from=source, steps=96), train(init_from=source, steps=32)
    restarted.checkpoint_path.unlink()
    restarted.policy_path.unlink()
    cig_robot.train(resume=restarted, steps=64, progress=False)
    shutil.rmtree(source)
    assert_same_run(cig_robot.train(resume=restarted, steps=96, progress=False), whole)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env": "CartPole-v1"}, "4 columns, not 3"),
        ({"policy": {"hidden": [8]}}, "does not fit"),
        ({"cig": {"members": 7}}, "does not fit"),
    ],
)
def test_what_cannot_take_the_weights_is_refused_with_no_folder(explored, tmp_path, changes, message):
    with pytest.raises(InputError, match=message) as error:
        cig_robot.train(init_from=explored, out=tmp_path / "next", **changes)
    assert len(str(error.value).splitlines()) == 2
    assert not (tmp_path / "next").exists()
