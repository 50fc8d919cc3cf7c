"""Every method trains on the six environments, and on one of each outside family."""

import typing

import pytest

import cig_robot
from cig_robot.settings import BonusName

OURS = [
    "RoboManip-v2",
    "MazeWorld-v3",
    "CausalChains-v1",
    "NoisyGridWorld",
    "ComboPuzzle",
    "OpenField-Sparse",
]
OUTSIDE = [
    "FetchPush-v4",
    "HandReach-v3",
    "AdroitHandDoor-v1",
    "FrankaKitchen-v1",
    "PointMaze_UMaze-v3",
    "AntMaze_UMaze-v5",
    "HalfCheetah-v5",
    "MountainCarContinuous-v0",
    "Blackjack-v1",
    "MiniGrid-DoorKey-5x5-v0",
]
CASES = [
    pytest.param(env, bonus, marks=[] if bonus == "cig" else [pytest.mark.slow])
    for env in OURS + OUTSIDE
    for bonus in typing.get_args(BonusName)
]


@pytest.mark.parametrize(("env", "bonus"), CASES)
def test_it_trains(env, bonus, tmp_path):
    ppo = {"rollout_steps": 12, "epochs": 1}
    run = cig_robot.train(env, bonus=bonus, steps=24, num_envs=1, ppo=ppo, out=tmp_path, progress=False)
    assert (run.summary["steps"], run.summary["faults"]) == (24, 0)
    assert ("coverage" in run.summary) == (env in OURS)
    for name, value in run.read_checkpoint()["trainer"]["modules"].items():
        # RE3 puts the empty slots of its memory infinitely far away.
        assert (value.isfinite() | (value.isposinf() & name.endswith(".points"))).all(), name
    if bonus not in ("none", "epsilon-greedy"):
        assert run.metrics[-1]["bonus/raw_reward"] > 0
