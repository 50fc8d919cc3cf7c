import pytest
import torch

from cig_robot.ppo.wins import Wins


@pytest.mark.parametrize(
    ("usual", "last", "terminates", "weight", "std"),
    [
        (0, 1, True, 0.1, 0.15),
        (0, 1, False, 1, 1),
        (1, 1, True, 1, 1),
        (0, 0, True, 1, 1),
        (0, -1, True, 1, 1),
    ],
    ids=["success", "time limit", "a walker's fall", "hidden task", "crash"],
)
def test_only_a_prize_that_ends_the_episode_cuts_exploring(usual, last, terminates, weight, std):
    wins, done = Wins(), (torch.arange(20) % 10 == 9)[:, None]
    wins.add(torch.where(done, last, usual).float(), done & terminates, done, torch.ones_like(done))
    assert (wins.bonus_weight().item(), wins.widest_std().item()) == pytest.approx((weight, std))
