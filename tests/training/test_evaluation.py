"""Evaluation during training, and faults during either."""

import os
import random

import gymnasium as gym
import numpy as np
import psutil
import pytest
import torch

import cig_robot
from cig_robot.errors import InputError, TrainingError


class Toy(gym.Env):
    """Episodes of two steps. Each pays what `pay` gives for the number of steps taken so far."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, pay):
        self.pay, self.taken = pay, 0

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.age, self.taken = self.age + 1, self.taken + 1
        return np.float32([self.age]), self.pay(self.taken), False, self.age == 2, {}


@pytest.fixture
def train_on(tmp_path):
    def run(make, name="run", **changes):
        small = {"bonus": "none", "num_envs": 1, "steps": 32, "eval_every": 1, "eval_episodes": 1}
        settings = cig_robot.Settings(seed=100, device="cpu", **small).changed({"ppo": {"rollout_steps": 8}})
        return cig_robot.train(make, settings=settings, out=tmp_path / name, progress=False, **changes)

    return run


def without_evaluation(run):
    return [{name: value for name, value in line.items() if "eval/" not in name} for line in run.metrics]


def test_the_best_policy_is_kept_beside_the_last(train_on):
    def make():
        return Toy(lambda taken: {3: 5.0, 5: 5.0}.get(taken, 0.0))

    run = train_on(make)
    assert [line["eval/episode_return"] for line in run.metrics] == [0, 5, 5, 0]
    assert (run.summary["best"]["steps"], run.summary["best"]["episode_return"]) == (24, 5)
    assert run.best_policy_path.read_bytes() == train_on(make, "short", steps=24).policy_path.read_bytes()

    cig_robot.train(make, resume=run, steps=40, progress=False)
    assert run.summary["best"]["steps"] == 24
    torch.testing.assert_close(
        cig_robot.load_policy(run, best=True).network.state_dict(), run.read_policy(True)
    )
    assert run.best_policy_path.read_bytes() != run.policy_path.read_bytes()


def test_eval_repeats_the_figures_of_the_best_policy(train_on):
    run = train_on("Pendulum-v1", env_kwargs={"max_episode_steps": 5}, eval_episodes=3)
    figures = cig_robot.evaluate(run, episodes=3, best=True)
    assert figures["episode_return"] == max(line["eval/episode_return"] for line in run.metrics)


def test_evaluation_changes_nothing_and_resumes_bit_for_bit(train, assert_same_run):
    whole = train("whole", steps=192, eval_every=3, eval_episodes=2)
    assert [line["steps"] for line in whole.metrics if "eval/success_rate" in line] == [96, 192]
    off = train("off", steps=192, eval_every=0)
    assert without_evaluation(whole) == off.metrics
    with pytest.raises(InputError, match="no best policy"):
        cig_robot.load_policy(off, best=True)

    resumed = cig_robot.train(
        resume=train(steps=128, eval_every=3, eval_episodes=2), steps=192, progress=False
    )
    assert_same_run(resumed, whole)


def test_evaluation_leaves_global_streams_to_the_trainers_environment(train_on):
    def make():
        return Toy(lambda _: random.random() + np.random.rand() + torch.rand(()).item())

    def metrics(every):
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(100)
        return without_evaluation(train_on(make, str(every), eval_every=every))

    assert metrics(1) == metrics(0)


def test_the_only_environment_is_left_to_the_trainer(train_on, caplog):
    only = Toy(float)
    run = train_on(lambda: only)
    assert only.taken == run.summary["steps"] == 32
    assert caplog.text.count("without evaluation, which failed: The function returned the same") == 1


def test_episodes_that_never_end_are_not_evaluated(train_on):
    made = []

    def make():
        made.append(gym.make("Pendulum-v1").unwrapped)
        return made[-1]

    train_on(make)
    assert len(made) == 1


def test_an_episode_with_a_fault_is_counted_and_stays_out_of_the_means(train_on):
    def make():
        return Toy(lambda taken: np.nan if taken in faulty else 1.0)

    faulty = [2]
    run = train_on(make, eval_every=0)
    assert [line["faults"] for line in run.metrics] == [1, 0, 0, 0, 0]
    assert (run.summary["faults"], run.summary["episode_return"]) == (1, 2)
    figures = cig_robot.evaluate(run, episodes=1, env=make)
    assert (figures["faults"], figures["episode_return"]) == (1, 2)
    faulty = range(10**6)
    with pytest.raises(TrainingError, match="NaN"):
        cig_robot.evaluate(run, episodes=1, env=make)


@pytest.mark.parametrize("saved_before", [False, True])
def test_faults_that_keep_coming_stop_the_run_at_a_good_checkpoint(train_on, tmp_path, saved_before):
    def make():
        return Toy(lambda taken: np.nan if taken > sound else 1.0)

    sound, run = 8, cig_robot.Run(tmp_path / "run")
    with pytest.raises(TrainingError, match=r"NaN .*\nThe checkpoint at step 8 is intact.*--resume"):
        if saved_before:
            train_on(make, steps=8, eval_every=0)
            cig_robot.train(make, resume=run, steps=32, progress=False)
        else:
            train_on(make, eval_every=0)
    assert all(weights.isfinite().all() for weights in run.read_policy().values())
    sound = 100
    assert cig_robot.train(make, resume=run, progress=False).summary["steps"] == 32


def test_a_dead_worker_stops_the_run_with_a_checkpoint_and_no_orphan(train_on):
    children = psutil.Process().children()
    with pytest.raises(TrainingError, match=r"exit code 3.*\nThe checkpoint at step 16 is intact"):
        train_on(
            lambda: Toy(lambda taken: os._exit(3) if taken > 8 else 0), num_envs=2, workers=2, eval_every=0
        )
    assert psutil.Process().children() == children
