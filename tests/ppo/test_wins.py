import pytest
import torch

from cig_robot.ppo.wins import Wins


@pytest.mark.parametrize(
    ("usual", "once", "last", "terminates", "won"),
    [
        pytest.param(0, 0, 1, True, True, id="success"),
        pytest.param(-1, -1, 0, False, True, id="at the goal when time is up"),
        pytest.param(0, 1, 0, False, False, id="the goal was left again"),
        pytest.param(0, -1, 0, False, False, id="only a collision was ever charged"),
        pytest.param(1, 1, 1, True, False, id="a walker's fall"),
        pytest.param(0, 0, 0, True, False, id="hidden task"),
        pytest.param(0, 0, -1, True, False, id="crash"),
    ],
)
def test_only_an_episode_that_ends_on_a_prize_cuts_exploring(usual, once, last, terminates, won):
    wins, done = Wins(), (torch.arange(20) % 10 == 9)[:, None]
    reward = torch.where(done, last, usual).float()
    reward[4] = once
    wins.add(reward, done & terminates, done, torch.ones_like(done))
    assert (wins.bonus_weight().item(), wins.widest_std().item()) == pytest.approx(
        (0.1, 0.15) if won else (1, 1)
    )


@pytest.mark.parametrize(
    ("lucky", "earned", "weight"), [(10, 0, 0.1), (10, 4, 0.5), (10, 20, 1), (0, 3, 1), (90, 0, 1)]
)
def test_successes_that_episodes_begin_with_count_only_as_far_as_others_are_earned(lucky, earned, weight):
    wins, reward = Wins(), torch.full((6, 100), -1.0)
    reward[1:, :lucky], reward[3:, 100 - earned :] = 0, 0
    done = (torch.arange(6) % 5 == 0)[:, None].expand_as(reward)
    wins.add(reward, done & False, done, done | True)
    assert wins.task_weight().item() == pytest.approx(weight)


def test_a_first_success_has_its_full_weight():
    wins, reward = Wins(), torch.zeros(6, 100)
    done = (torch.arange(6) % 5 == 0)[:, None].expand_as(reward)
    for pay in (0, 0, 1):
        reward[5, 0] = pay
        wins.add(reward, reward > 0, done, done | True)
    assert wins.task_weight() == 1
