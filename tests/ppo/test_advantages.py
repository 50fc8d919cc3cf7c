import torch

from cig_robot.ppo.advantages import advantages


def estimate(done, valid):
    """One world, with errors of 1, 2, 4 and 8 in each of two streams."""
    gamma = torch.tensor([0.5, 1.0])
    next_value = torch.full((4, 1, 2), 2.0)
    reward = torch.tensor([1.0, 2, 4, 8]).view(4, 1, 1) + 3 - gamma * next_value
    flags = (torch.tensor(flag).bool().view(4, 1) for flag in (done, valid))
    return advantages(reward, torch.full((4, 1, 2), 3.0), next_value, *flags, gamma, 0.5)[:, 0].T.tolist()


def test_each_stream_has_its_own_discount():
    assert estimate([0, 0, 0, 0], [1, 1, 1, 1]) == [[1.875, 3.5, 6, 8], [4, 6, 8, 8]]


def test_nothing_reaches_back_past_the_end_of_an_episode():
    assert estimate([0, 1, 0, 0], [1, 1, 1, 1]) == [[1.5, 2, 6, 8], [2, 2, 8, 8]]


def test_a_row_that_is_not_valid_passes_nothing_on():
    assert estimate([0, 0, 0, 0], [1, 1, 0, 1]) == [[1.5, 2, 0, 8], [2, 2, 0, 8]]
