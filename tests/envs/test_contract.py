"""What every registered environment promises its trainer."""

import copy
import io

import gymnasium as gym
import pytest
import torch

import cig_envs

WORLDS = 3
NOISY = {"MazeWorld-v3": {"television": True}, "RoboManip-v2": {"television": True}}


@pytest.fixture(params=cig_envs.IDS)
def make(request):
    cores = []

    def make(worlds=WORLDS, **settings):
        cores.append(cig_envs.make_core(request.param, worlds, **NOISY.get(request.param, {}), **settings))
        return cores[-1]

    make.env_id = request.param
    yield make
    for core in cores:
        core.close()


def play(core, steps, seed=0):
    space = gym.vector.utils.batch_space(core.action_space, core.num_envs)
    space.seed(seed)
    return [core.step(torch.from_numpy(space.sample())) for _ in range(steps)]


def assert_same(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_steps_have_the_stated_shapes_and_stay_in_the_space(make):
    core = make(max_episode_steps=8)
    assert core.reset(seed=100).shape == (WORLDS, *core.observation_space.shape)
    steps = play(core, 20)
    for step in steps:
        assert all(row in core.observation_space for row in torch.cat([step.obs, step.final_obs]).numpy())
        assert (step.reward.shape, step.reward.dtype) == ((WORLDS,), torch.float32)
        for flag in (step.terminated, step.truncated, step.valid, step.info["success"]):
            assert (flag.shape, flag.dtype) == ((WORLDS,), torch.bool)
        assert step.valid.all()
        assert step.info.keys() == steps[0].info.keys()


def test_a_time_limit_truncates_and_keeps_the_last_observation(make):
    limited, unlimited = make(max_episode_steps=6), make()
    limited.reset(seed=100)
    unlimited.reset(seed=100)
    steps, longer = play(limited, 12), play(unlimited, 6)
    assert [bool(step.truncated.all()) for step in steps] == ([False] * 5 + [True]) * 2
    assert not any(step.terminated.any() for step in steps)
    assert_same(steps[5].final_obs, longer[5].obs)
    assert_same(steps[4].final_obs, steps[4].obs)
    assert not all(torch.equal(step.obs, step.final_obs) for step in steps[5::6])


def test_a_seed_repeats_a_run_and_another_seed_does_not(make):
    core = make()
    runs = [(core.reset(seed=seed), play(core, 40), core.coverage.visits) for seed in (100, 101, 100)]
    assert_same(runs[0], runs[2])
    assert any(not torch.equal(a.obs, b.obs) for a, b in zip(runs[0][1], runs[1][1], strict=True))


def test_a_masked_reset_leaves_other_worlds_and_the_layout_alone(make):
    core = make(max_episode_steps=10)
    core.reset(seed=100)
    before = play(core, 9)[-1].obs
    after = core.reset(torch.tensor([False, True, False]))
    assert_same(after[::2], before[::2])
    assert core.layout_seed == 100
    assert play(core, 1)[0].truncated.tolist() == [True, False, True]


def test_later_steps_do_not_overwrite_what_was_returned(make):
    core = make(max_episode_steps=3)
    kept = (core.reset(seed=100), play(core, 1)[0], core.state_dict()["tensors"])
    copies = copy.deepcopy(kept)
    play(core, 5, seed=1)
    assert_same(kept, copies)


@pytest.mark.parametrize("layout_before_loading", [None, 100, 101])
def test_a_restored_state_continues_bit_for_bit(make, layout_before_loading):
    core, restored = make(max_episode_steps=25), make(max_episode_steps=25)
    core.reset(seed=100)
    obs = play(core, 20)[-1].obs
    file = io.BytesIO()
    torch.save(core.state_dict(), file)
    file.seek(0)
    if layout_before_loading:
        restored.reset(seed=layout_before_loading)
        play(restored, 3, seed=2)
    assert_same(restored.load_state_dict(torch.load(file, weights_only=True)), obs)
    assert_same(play(restored, 30, seed=1), play(core, 30, seed=1))
    assert_same(restored.coverage.visits, core.coverage.visits)


def test_a_state_for_another_number_of_worlds_is_refused(make):
    core = make(worlds=1)
    core.reset(seed=100)
    with pytest.raises(ValueError, match="num_envs"):
        make().load_state_dict(core.state_dict())


def test_coverage_counts_the_start_and_outlives_episodes_but_not_a_seed(make):
    core = make()
    core.reset(seed=100)
    at_start = core.coverage.visited()
    assert at_start >= 1
    play(core, 40)
    after_play = core.coverage.visited()
    core.reset()
    assert core.coverage.visited() >= after_play >= at_start
    core.reset(seed=100)
    assert core.coverage.visited() == at_start


def test_the_picture_is_an_image_that_follows_the_state(make):
    core = make()
    core.reset(seed=100)
    first = core.render()
    assert (first.dtype, first.ndim, first.shape[2]) == ("uint8", 3, 3)
    assert any((core.render() != first).any() for seed in range(10) if play(core, 10, seed))


def test_gymnasium_has_the_cores_default_time_limit(make):
    assert gym.spec(make.env_id).max_episode_steps == make().max_episode_steps


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"worlds": 0}, "num_envs"),
        ({"worlds": 10**12}, "num_envs"),
        ({"max_episode_steps": 2.5}, "max_episode_steps"),
        ({"difficulty": "extreme"}, "easy, medium, hard"),
        ({"dificulty": "easy"}, "'dificulty'.*difficulty"),
    ],
)
def test_a_bad_setting_is_named(make, settings, named):
    with pytest.raises(ValueError, match=named):
        make(**settings)


def test_misuse_is_named(make):
    core = make()
    with pytest.raises(RuntimeError, match="reset"):
        play(core, 1)
    with pytest.raises(ValueError, match="seed"):
        core.reset(seed=-1)
    core.reset(seed=100)
    with pytest.raises(ValueError, match="shape"):
        core.step(torch.zeros(1, dtype=torch.int64))
    with pytest.raises(ValueError, match="mask"):
        core.reset(torch.tensor([0, 1, 0]))
