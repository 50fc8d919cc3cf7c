"""Whole runs through the Python interface: the folder, repeatability and evaluation."""

import gymnasium as gym
import imageio.v2 as imageio
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import cig_robot
from cig_robot.errors import InputError
from cig_robot.saved.run import SavedRun


def test_a_run_folder_holds_its_results(train):
    run = train("a földer")
    summary = run.summary
    assert summary["steps"] == 64
    assert summary["kernel"] == cig_robot.ops.kernel_name("cpu")
    assert 0 < summary["coverage"] == run.metrics[-1]["coverage"] < 1
    assert summary.keys() >= {"steps_per_second", "episode_return", "success_rate", "noise_time"}
    assert run.settings.env_kwargs["max_episode_steps"] == 12
    assert [event.step for event in EventAccumulator(str(run.path)).Reload().Scalars("coverage")] == [32, 64]


def test_the_seed_decides_the_run_and_leaves_the_callers_stream_alone(train, assert_same_run):
    stream = torch.get_rng_state()
    first = train("first", seed=1)
    assert torch.equal(torch.get_rng_state(), stream)
    torch.manual_seed(5)
    assert_same_run(first, train("second", seed=1))
    assert first.metrics != train("third", seed=2).metrics


def test_episodes_cut_to_stagger_the_worlds_are_not_reported(train):
    summary = train().summary
    assert (summary["episode_length"], summary["episodes"]) == (12, 2)


def test_settings_of_another_bonus_get_a_warning(train, caplog):
    train(bonus="cig-paper", cig={"members": 7})
    assert "[cig] settings have no effect" in caplog.text


def test_an_environment_in_place_of_its_function_is_named():
    with pytest.raises(InputError, match="not a TimeLimit"):
        cig_robot.train(gym.make("Pendulum-v1"))


@pytest.mark.parametrize(
    "changes",
    [
        {"explore_only": True},
        {"noise": "remote"},
        {"noise": "sensors"},
        {"threads": 2},
        {"checkpoint_seconds": 1e-9},
        {"num_envs": 1},
        {"policy": {"hidden": []}},
        {"ppo": {"rollout_steps": 1}},
        {"ppo": {"gamma": 0, "discrete": {"bonus_gamma": 0, "entropy_weight": 0}}},
    ],
    ids=str,
)
def test_each_option_runs_and_evaluates(train, changes):
    run = train(**changes)
    assert run.summary["steps"] == 64
    assert all(value.isfinite().all() for value in run.read_policy().values())
    assert cig_robot.evaluate(run, episodes=2)["episode_length"] == 12


@pytest.mark.parametrize("deterministic", [False, True])
def test_evaluation_repeats_itself_and_uses_the_saved_normaliser(tmp_path, monkeypatch, deterministic):
    run = cig_robot.train("Pendulum-v1", steps=64, num_envs=1, device="cpu", out=tmp_path, progress=False)

    def evaluated():
        return cig_robot.evaluate(run, episodes=1, deterministic=deterministic)

    first = evaluated()
    assert evaluated() == first
    forgotten = run.read_policy() | {"normaliser.centre": torch.zeros(3), "normaliser.gain": torch.ones(3)}
    monkeypatch.setattr(SavedRun, "read_policy", lambda *_: forgotten)
    assert evaluated() != first


def test_acting_teaches_a_loaded_policy_nothing(train):
    run = train(bonus="none")
    policy = cig_robot.load_policy(run)
    policy(policy.interface.observation_space.sample())
    torch.testing.assert_close(dict(policy.network.state_dict()), run.read_policy(), rtol=0, atol=0)


def test_a_function_makes_the_environment_and_is_asked_for_again(tmp_path):
    def make():
        return gym.make("CartPole-v1")

    run = cig_robot.train(make, steps=128, num_envs=2, out=tmp_path, progress=False)
    with pytest.raises(InputError, match="function make"):
        cig_robot.evaluate(run)
    assert cig_robot.evaluate(run, episodes=19, env=make)["episode_return"] > 5
    assert cig_robot.train(make, resume=run.path, steps=256, progress=False).summary["steps"] == 256


def test_a_video_shows_the_steps(train, tmp_path):
    name = "a fílm.mp4"
    cig_robot.evaluate(train(), episodes=1, video=tmp_path / "new" / name)
    frames = imageio.mimread(tmp_path / "new" / name)
    assert len(frames) == 12
    assert (frames[0][..., :3] != frames[-1][..., :3]).any()


def test_a_video_that_cannot_be_drawn_is_explained_and_leaves_no_folder(tmp_path):
    def make():
        env = gym.make("CartPole-v1")
        env.render = lambda: None
        return env

    run = cig_robot.train(make, bonus="none", steps=8, num_envs=1, out=tmp_path / "run", progress=False)
    with pytest.raises(InputError, match=r"No video: .*render_mode"):
        cig_robot.evaluate(run, env=make, video=tmp_path / "new" / "film.mp4")
    assert not (tmp_path / "new").exists()
