"""Stopping a run, in every way, and going on with it."""

import contextlib
import multiprocessing
import os
import random
import resource
import signal
import sys
import time
import typing

import gymnasium as gym
import pytest
import tomli_w
import torch

import cig_robot
from cig_robot import Run, cli
from cig_robot.errors import InputError, Stopped, TrainingError
from cig_robot.settings import BonusName
from cig_robot.training.trainer import Trainer

METHODS = typing.get_args(BonusName)
KILLS = int(os.environ.get("CIG_KILLS", 5))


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
def test_two_updates_and_two_more_equal_four(train, assert_same_run, changes):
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
def test_a_signal_saves_the_run_before_it_stops(train, assert_same_run, tmp_path, monkeypatch, number):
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


def test_a_crash_before_any_checkpoint_resumes_from_the_start(train, assert_same_run, tmp_path, monkeypatch):
    whole = train("whole", steps=128)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        on_third_update(patch, lambda: 1 / 0)
        train("crashed", steps=128)
    assert_same_run(cig_robot.train(resume=tmp_path / "crashed", progress=False), whole)


def test_an_existing_run_is_never_overwritten(train, contents):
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


def test_the_timer_saves_a_run_that_then_crashes(train, tmp_path, monkeypatch):
    on_third_update(monkeypatch, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train(steps=128, checkpoint_seconds=1e-9)
    assert Run(tmp_path / "run").read_checkpoint()["trainer"]["steps"] == 64


def test_with_an_outside_environment_the_learning_carries_on(tmp_path):
    run = cig_robot.train("Pendulum-v1", num_envs=1, steps=32, seed=100, out=tmp_path, progress=False)
    policy, bonus = run.policy_path.read_bytes(), cig_robot.CIG.load(run).state_dict()
    cig_robot.train(resume=run, progress=False)
    assert run.policy_path.read_bytes() == policy
    torch.testing.assert_close(run.read_checkpoint()["bonus"], bonus, rtol=0, atol=0)


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


def cut(path):
    path.write_bytes(path.read_bytes()[:5000])


def newer(run):
    torch.save(run.read_checkpoint() | {"format": 999}, run.checkpoint_path)


def without_weights(run):
    checkpoint = run.read_checkpoint()
    checkpoint["trainer"] = {}
    torch.save(checkpoint, run.checkpoint_path)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda run: cut(run.checkpoint_path), r"checkpoint\.pt is damaged"),
        (lambda run: torch.save([1], run.checkpoint_path), r"checkpoint\.pt is damaged"),
        (lambda run: edit(run.config_path, '"easy"', '"hard"'), "different env_kwargs"),
        (lambda run: edit(run.config_path, "    16,", "    17,"), "different policy"),
        (lambda run: edit(run.interface_path, "kind", "knid"), r"interface\.toml is damaged"),
        (lambda run: edit(run.interface_path, "format = ", "format = 99"), "newer cig-robot"),
        (newer, "newer cig-robot"),
        (without_weights, "does not fit"),
    ],
)
def test_a_spoilt_folder_is_explained_and_left_alone(train, contents, spoil, message):
    run = train(bonus="none", policy={"hidden": [16]})
    spoil(run)
    before = contents(run)
    with pytest.raises(InputError, match=message) as error:
        cig_robot.train(resume=run, steps=128)
    assert len(str(error.value).splitlines()) <= 2
    assert contents(run) == before


def test_a_cut_off_policy_is_written_again_by_resuming(train):
    run = train(bonus="none")
    policy = run.policy_path.read_bytes()
    cut(run.policy_path)
    with pytest.raises(InputError, match="--resume writes it again"):
        cig_robot.evaluate(run)
    cig_robot.train(resume=run, progress=False)
    assert run.policy_path.read_bytes() == policy


@pytest.mark.parametrize("lose", [cut, os.remove])
def test_resuming_is_not_suggested_when_the_checkpoint_is_lost_too(train, lose):
    run = train(bonus="none")
    cut(run.policy_path)
    lose(run.checkpoint_path)
    with pytest.raises(InputError, match="start again with --config") as error:
        cig_robot.evaluate(run)
    assert "--resume" not in str(error.value)


def test_an_environment_whose_code_has_changed_is_refused(tmp_path):
    def make():
        return gym.wrappers.FrameStackObservation(gym.make("CartPole-v1"), frames)

    frames = 2
    run = cig_robot.train(make, bonus="none", steps=8, num_envs=1, out=tmp_path, progress=False)
    frames = 3
    with pytest.raises(InputError, match="12 columns, not 8"):
        cig_robot.train(make, resume=run, steps=64)
    with pytest.raises(InputError, match="12 columns, not 8"):
        cig_robot.evaluate(run, env=make)


def test_a_gpus_checkpoint_opens_on_a_cpu(train, monkeypatch):
    def as_on_a_gpu(state):
        if isinstance(state, dict):
            return {key: as_on_a_gpu(value) for key, value in state.items()}
        is_generator = isinstance(state, torch.Tensor) and state.shape == torch.get_rng_state().shape
        return state[:16].clone() if is_generator else state

    run = train(noise="sensors")
    checkpoint = as_on_a_gpu(run.read_checkpoint())
    checkpoint["settings"] = checkpoint["settings"].replace('"cpu"', '"cuda"')
    edit(run.config_path, '"cpu"', '"cuda"')
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda _: "cuda:0")
        torch.save(checkpoint, run.checkpoint_path)
    assert b"cuda:0" in run.checkpoint_path.read_bytes()
    assert cig_robot.evaluate(run, episodes=1)["episode_length"] == 12
    assert cig_robot.train(resume=run, steps=96, device="cpu", progress=False).summary["steps"] == 96


def test_a_checkpoint_that_would_call_a_function_is_refused(train, tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "called"),)

    run = train(bonus="none")
    torch.save(run.read_checkpoint() | {"extra": Call()}, run.checkpoint_path)
    with pytest.raises(InputError, match="damaged"):
        cig_robot.train(resume=run)
    assert not (tmp_path / "called").exists()


@pytest.mark.parametrize(("inside", "module"), [(False, "run.world"), (True, "world")])
def test_a_module_in_the_run_folder_is_not_imported(train, tmp_path, monkeypatch, inside, module):
    run = train(bonus="none")
    (run.path / "world.py").write_text("raise SystemExit('imported')")
    edit(run.config_path, '"MazeWorld-v3"', f'"{module}:World-v0"')
    monkeypatch.chdir(run.path if inside else tmp_path)
    for load in (cig_robot.evaluate, lambda run: cig_robot.train(resume=run)):
        with pytest.raises(InputError, match="never executed"):
            load(run)


def test_a_folder_whose_run_was_killed_before_it_began_can_be_used(train, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/.config.toml.partial").write_text("env = ")
    assert train(bonus="none").summary["steps"] == 64


@contextlib.contextmanager
def files_limited_to(size):
    """Writes past the limit are cut short and then fail, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("failing", ["metrics", "events", "checkpoint"])
def test_after_a_full_disk_the_run_goes_on(train, assert_same_run, monkeypatch, failing):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    whole, run = (
        train("whole", bonus="none", steps=1280),
        train(bonus="none", steps=32 if failing != "metrics" else 960),
    )
    # Each start has an events file of its own, which grows faster than the metrics.
    size = {"metrics": run.metrics_path.stat().st_size + 100, "events": 4000, "checkpoint": 100_000}[failing]
    saved = run.checkpoint_path.read_bytes()
    with pytest.raises(TrainingError, match=r"Cannot write .*\nMake room.*--resume"), files_limited_to(size):
        cig_robot.train(resume=run, steps=1280, progress=False)
    assert run.checkpoint_path.read_bytes() == saved
    assert not list(run.path.glob("*.partial"))
    assert_same_run(cig_robot.train(resume=run, progress=False), whole)


@pytest.mark.slow
def test_a_run_killed_at_random_moments_equals_an_unbroken_one(tiny, assert_same_run, tmp_path):
    """CIG_KILLS=50 kills it that many times. Most of its time goes to saving, so most kills land there."""
    often = {"checkpoint_seconds": 1e-9, "eval_every": 3, "eval_episodes": 2, "cig": {"replay_size": 256}}
    config, run = tmp_path / "tiny.toml", Run(tmp_path / "killed")
    config.write_text(tomli_w.dumps(tiny | often | {"seed": 100, "threads": 1, "steps": 10**9}))
    # Each start is a fork of a process that has imported everything.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["cig_robot.cli", "cig_robot.training.api", "cig_envs.light.maze", "torch._dynamo"]
    )
    moments = random.Random(100)

    def written():
        return {path.name for path in run.path.glob("events*")} | {run.config_path.exists()}

    for _ in range(KILLS):
        flags = (
            ["--resume", run.path] if run.config_path.exists() else ["--config", config, "--out", run.path]
        )
        before, process = written(), context.Process(target=cli.main, args=(["train", *map(str, flags)],))
        process.start()
        while written() == before and process.is_alive():
            time.sleep(0.002)
        time.sleep(moments.uniform(0, 0.3))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL

    steps = 128 + (run.read_checkpoint()["trainer"]["steps"] if run.checkpoint_path.exists() else 0)
    cig_robot.train(resume=run, steps=steps, progress=False)
    assert [line["steps"] for line in run.metrics] == list(range(32, steps + 1, 32))
    whole = cig_robot.train(
        settings=run.settings, checkpoint_seconds=1e9, out=tmp_path / "whole", progress=False
    )
    assert_same_run(run, whole)
    assert run.best_policy_path.read_bytes() == whole.best_policy_path.read_bytes()
