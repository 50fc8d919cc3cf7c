"""Whole runs through the Python interface: the folder, repeatability, resuming and evaluation."""

import os
import signal
import typing

import gymnasium as gym
import imageio.v2 as imageio
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import cig_robot
from cig_robot.errors import InputError, Stopped
from cig_robot.settings import BonusName
from cig_robot.training.trainer import Trainer

METHODS = typing.get_args(BonusName)


@pytest.fixture
def train(tiny, tmp_path):
    def run(name="run", **changes):
        settings = cig_robot.Settings().changed(tiny)
        return cig_robot.train(settings=settings, out=tmp_path / name, progress=False, **changes)

    return run


def contents(run):
    return {path.name: path.read_bytes() for path in run.path.iterdir()}


def assert_same_run(first, second):
    assert first.metrics == second.metrics
    assert first.policy_path.read_bytes() == second.policy_path.read_bytes()
    states = [run.read_checkpoint()["trainer"]["modules"] for run in (first, second)]
    torch.testing.assert_close(*states, rtol=0, atol=0)


def test_a_run_folder_holds_its_results(train):
    run = train("a földer")
    summary = run.summary
    assert summary["steps"] == 64
    assert summary["kernel"] == cig_robot.ops.kernel_name("cpu")
    assert 0 < summary["coverage"] == run.metrics[-1]["coverage"] < 1
    assert summary.keys() >= {"steps_per_second", "episode_return", "success_rate", "noise_time"}
    assert run.settings.env_kwargs["max_episode_steps"] == 12
    assert [event.step for event in EventAccumulator(str(run.path)).Reload().Scalars("coverage")] == [32, 64]


def test_the_seed_decides_the_run_and_leaves_the_callers_stream_alone(train):
    stream = torch.get_rng_state()
    first = train("first", seed=1)
    assert torch.equal(torch.get_rng_state(), stream)
    torch.manual_seed(5)
    assert_same_run(first, train("second", seed=1))
    assert first.metrics != train("third", seed=2).metrics


@pytest.mark.parametrize(
    "changes",
    [
        *({"bonus": bonus} for bonus in METHODS),
        {"env": "RoboManip-v2", "env_kwargs": {"television": True}},
        {"noise": "television"},
        {"half_life": 50},
    ],
    ids=str,
)
def test_two_updates_and_two_more_equal_four(train, changes):
    halves = cig_robot.train(resume=train("halves", **changes).path, steps=128, progress=False)
    assert len(halves.metrics) == 4
    assert_same_run(halves, train("whole", steps=128, **changes))


def on_third_update(monkeypatch, act):
    iterate = Trainer.iterate

    def interrupted(trainer):
        if trainer.steps == 64:
            act()
        return iterate(trainer)

    monkeypatch.setattr(Trainer, "iterate", interrupted)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_run_before_it_stops(train, tmp_path, monkeypatch, number):
    whole = train("whole", steps=160)
    on_third_update(monkeypatch, lambda: os.kill(os.getpid(), number))
    with pytest.raises(Stopped, match="step 96"):
        train("stopped", steps=160)
    assert_same_run(cig_robot.train(resume=tmp_path / "stopped", progress=False), whole)


def test_lines_logged_after_the_last_checkpoint_are_not_repeated(train):
    run = train()
    with run.metrics_path.open("a") as lines:
        lines.write('{"steps": 96}\n{"ste')
    cig_robot.train(resume=run.path, steps=128, progress=False)
    assert [line["steps"] for line in run.metrics] == [32, 64, 96, 128]


def test_a_crash_before_any_checkpoint_resumes_from_the_start(train, tmp_path, monkeypatch):
    whole = train("whole", steps=128)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        on_third_update(patch, lambda: 1 / 0)
        train("crashed", steps=128)
    assert_same_run(cig_robot.train(resume=tmp_path / "crashed", progress=False), whole)


def test_an_existing_run_is_never_overwritten(train):
    run = train()
    before = contents(run)
    with pytest.raises(InputError, match="already holds a run"):
        train()
    with pytest.raises(InputError, match="different bonus"):
        cig_robot.train(resume=run.path, bonus="rnd")
    with run.locked(), pytest.raises(InputError, match="Another process"):
        cig_robot.train(resume=run.path, steps=128)
    assert contents(run) == before


def test_a_run_without_its_checkpoint_is_not_started_over(train):
    run = train()
    run.checkpoint_path.unlink()
    with pytest.raises(InputError, match="no checkpoint"):
        cig_robot.train(resume=run.path, steps=128)


def test_a_lower_total_is_refused(train):
    with pytest.raises(InputError, match="at step 64"):
        cig_robot.train(resume=train().path, steps=10)


def test_resuming_an_outside_environment_does_not_join_two_episodes(tmp_path):
    limit = {"max_episode_steps": 50}
    cig_robot.train("Pendulum-v1", env_kwargs=limit, num_envs=1, steps=32, out=tmp_path, progress=False)
    assert cig_robot.train(resume=tmp_path, steps=96, progress=False).summary["episode_length"] == 50


def test_episodes_cut_to_stagger_the_worlds_are_not_reported(train):
    summary = train().summary
    assert (summary["episode_length"], summary["episodes"]) == (12, 2)


def test_settings_of_another_bonus_get_a_warning(train, caplog):
    train(bonus="cig-paper", cig={"members": 7})
    assert "[cig] settings have no effect" in caplog.text


def test_an_environment_in_place_of_its_function_is_named():
    with pytest.raises(InputError, match="not a TimeLimit"):
        cig_robot.train(gym.make("Pendulum-v1"))


def test_a_cut_off_checkpoint_is_named(train):
    run = train()
    run.checkpoint_path.write_bytes(run.checkpoint_path.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"checkpoint\.pt is damaged"):
        cig_robot.train(resume=run.path)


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
    monkeypatch.setattr(cig_robot.Run, "read_policy", lambda _: forgotten)
    assert evaluated() != first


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
