import pytest
import torch
from torch.testing import assert_close

from cig_robot.models.trail import MARKS, PACE, Trail


def follow(path, done=(), invalid=()):
    """The freshness of each step of one world along a line, with marks 1 apart."""
    points, steps = (
        torch.tensor(path, dtype=torch.float32)[:, None, None],
        torch.arange(len(path) - 1)[:, None],
    )
    ended, faulty = (torch.isin(steps, torch.tensor(chosen)) for chosen in (done, invalid))
    return Trail(1, spacing=1)(points[:-1], points[1:], ended, ~faulty, remember=False).flatten().tolist()


def test_a_mark_counts_by_the_square_of_the_steps_that_it_took():
    assert follow([0, 2, 2, 4, 4, 4, 4, 6, 6, 6, 6, 6, 8]) == [1 / 16, 0, 1 / 4, 0, 0, 0, 1, 0, 0, 0, 0, 1]


def test_carrying_earns_more_than_throwing_as_far():
    carried, thrown = (follow(torch.linspace(0, 11, steps + 1).tolist()) for steps in (10 * PACE, 10))
    assert (sum(carried), sum(thrown)) == (10, 10 / PACE**2)


@pytest.mark.parametrize("way_back", [[5, 4, 3, 2, 1, 0], [6.5, 5.5] * 9], ids=["returning", "shaking"])
def test_old_ground_earns_nothing(way_back):
    assert not any(follow([0, 2, 4, 6, *way_back])[3:])


def test_each_episode_has_its_own_marks_from_its_own_start():
    assert follow([0, 2, 4, 4, 2, 0], done=[1]) == [1 / 16, 1 / 16, 0, 1 / 4, 1 / 16]


def test_a_faulty_step_leaves_no_mark_but_may_end_the_episode():
    assert follow([0, 2, 2], invalid=[0]) == [0, 0]
    assert follow([0, 0, 2, 2], invalid=[1]) == [0, 0, 1 / 4]
    assert follow([0, 2, 2, 0], done=[1], invalid=[1]) == [1 / 16, 0, 1 / 16]


def test_only_the_latest_marks_are_remembered():
    out = list(range(0, 2 * MARKS + 1, 2))
    assert (follow([*out, 0])[-1], follow([*out, 2])[-1]) == (1 / 16, 0)


def test_worlds_are_apart_and_a_rollout_may_be_cut_anywhere():
    points = torch.randn(41, 3, 2).cumsum(0)
    steps = points[:-1], points[1:], torch.rand(40, 3) < 0.1, torch.rand(40, 3) < 0.9
    whole = Trail(2, spacing=1)(*steps, remember=False)
    assert whole.any(0).all()
    for world in range(3):
        trail = Trail(2, spacing=1)
        pieces = zip(*(part[:, world, None].split(7) for part in steps), strict=True)
        assert_close(torch.cat([trail(*piece, remember=True) for piece in pieces])[:, 0], whole[:, world])
