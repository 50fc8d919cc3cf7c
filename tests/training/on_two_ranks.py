"""What each process of test_ranks.py does. It is given a folder with tiny.toml and a run of one process."""

import os
import signal
import sys
from pathlib import Path
from unittest import mock

import torch

import cig_robot
from cig_robot.bonuses import BONUSES, make_bonus
from cig_robot.errors import Stopped
from cig_robot.models import ranks
from cig_robot.models.optimiser import Optimiser
from cig_robot.settings import read_settings
from cig_robot.training.launch import join_ranks
from cig_robot.training.trainer import Trainer


def bonus_in_another_trainer(name):
    """Each rank has its own seed and its own data, and one begins with no valid row."""
    torch.manual_seed(100 + ranks.index())
    bonus = make_bonus(cig_robot.Settings(bonus=name), 3, 2, torch.device("cpu"))
    seen = []
    for update in range(2):
        obs, action = torch.randn(8, 4, 3) + 5 * ranks.index(), torch.randn(8, 4, 2)
        valid = torch.rand(8, 4) < (0.8 if update or ranks.index() == 0 else 0)
        next_obs = obs + torch.randn(8, 4, 3)
        bonus.observe(obs, action, next_obs, torch.zeros(8, 4), valid)
        bonus.update()
        seen.append(next_obs[valid])
    return {"state": bonus.state_dict(), "seen": torch.cat(seen)}


def first_moment():
    weight = torch.nn.Parameter(torch.zeros(2))
    optimiser = Optimiser([weight], 0.1)
    optimiser.step(weight[ranks.index()] * 20)
    return optimiser.first_moment


def signalled_on_the_second_rank(iterate):
    def call(trainer):
        if ranks.index() == 1 and trainer.steps > 0:
            signal.raise_signal(signal.SIGTERM)
        return iterate(trainer)

    return call


def main():
    os.chdir(sys.argv[1])
    join_ranks("cpu")
    results = {name: bonus_in_another_trainer(name) for name in BONUSES} | {"first_moment": first_moment()}
    with mock.patch.object(Trainer, "iterate", signalled_on_the_second_rank(Trainer.iterate)):
        try:
            cig_robot.train(settings=read_settings(Path("tiny.toml")), out="resumed", progress=False)
        except Stopped:
            results["stopped_at"] = cig_robot.Run("resumed").summary["steps"]
    cig_robot.train(resume="resumed", progress=False)
    cig_robot.train(resume="grown", steps=192, progress=False)
    torch.save(results, f"rank{ranks.index()}.pt")


if __name__ == "__main__":
    main()
